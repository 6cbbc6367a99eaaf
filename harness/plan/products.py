"""Product files: how to start a vGPU layer, put it under a process, and prove that it is there."""

import os
import re
from pathlib import Path
from typing import get_args

from harness.errors import UsageError
from harness.plan import placeholders
from harness.plan.config import ProductVars
from harness.plan.files import SHIPPED, find_toml, read_toml, unknown
from harness.plan.model import Frozen, Layer, Mode, ModeName
from harness.plan.units import parse_seconds

PRODUCTS = SHIPPED / "products"


class _ProductFile(Frozen, frozen=True):
    description: str | None = None
    vars: dict[str, str | int | float] = {}
    ngpu: Mode | None = None
    local: Mode | None = None
    remote: Mode | None = None


class Product:
    def __init__(self, name_or_file: str, settings: ProductVars) -> None:
        self._path = find_toml(name_or_file, PRODUCTS, "product")
        file = read_toml(self._path, _ProductFile)
        self.name = self._path.stem
        self.description = file.description or self.name
        tables = zip(get_args(ModeName), (file.ngpu, file.local or file.remote, file.remote), strict=True)
        self.modes: dict[ModeName, Mode] = {name: mode for name, mode in tables if mode is not None}
        chosen = settings.get(self.name, {})
        for name in chosen.keys() - file.vars.keys():
            raise unknown(f"setting of {self.name}", name, file.vars or ["(it has none)"])
        for name in file.vars.keys() & (placeholders.MACHINE_NAMES | placeholders.ADDRESS_NAMES):
            raise UsageError(f"{self._path}: the harness fills {{{name}}} itself; give that var another name")
        self._vars = {name: os.path.expanduser(str(value)) for name, value in (file.vars | chosen).items()}  # noqa: PTH111

    def layer(self, mode_name: ModeName) -> Layer:
        mode = self.modes.get(mode_name)
        if mode is None:
            raise UsageError(
                f"{self.name} has no {mode_name} mode; choose a scenario for one of its modes: "
                f"{', '.join(self.modes) or 'none, so add an [ngpu], [local] or [remote] table'}"
            )
        where = f"{self._path}, {mode_name} mode"
        if mode_name == "remote" and not mode.has_port:
            raise UsageError(f"{where}: no server takes {{bind_port}}, so nothing would cross the link; add `server`")
        self._check_placeholders(mode, where)
        preloaded = re.split(r"[: ]+", self._fill_vars(mode.env.get("LD_PRELOAD", "")))
        declared = [self._fill_vars(library) for library in mode.proof.libraries]
        return Layer(
            product=self.name,
            description=self.description,
            mode_name=mode_name,
            mode=mode,
            vars=self._vars,
            burst_s=parse_seconds(mode.burst, f"{where}: burst", "2s"),
            libraries=tuple(declared or [Path(library).name for library in preloaded if library]),
        )

    def _fill_vars(self, text: str) -> str:
        unfilled = {name: f"{{{name}}}" for name in placeholders.names_in(text)}
        return placeholders.fill(text, unfilled | self._vars)

    def _check_placeholders(self, mode: Mode, where: str) -> None:
        known = {*placeholders.MACHINE_NAMES, *self._vars, *(placeholders.ADDRESS_NAMES if mode.has_port else ())}
        texts = (*mode.server, *mode.server_env.values(), *mode.env.values(), *mode.prefix, *mode.proof.libraries)
        for text in (*texts, mode.device or ""):
            for name in sorted(placeholders.names_in(text) - known):
                if name in placeholders.ADDRESS_NAMES:
                    raise UsageError(f"{where}: {{{name}}} needs a `server` that takes {{bind_port}}; add one")
                raise UsageError(f"{where}: {unknown('placeholder', name, sorted(known), 'add it under [vars]')}")
