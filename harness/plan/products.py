"""Product files: how to start a vGPU layer, put it under a process, and prove that it is there."""

import os
from collections.abc import Callable
from typing import get_args

from msgspec.structs import replace

from harness.errors import UsageError
from harness.plan import placeholders
from harness.plan.config import ProductVars
from harness.plan.files import SHIPPED, find_toml, read_toml, unknown
from harness.plan.model import Frozen, Layer, Mode, ModeName, Proof
from harness.plan.pods import in_a_pod, outside_pods
from harness.plan.preload import preloads_in
from harness.plan.units import parse_bytes

PRODUCTS = SHIPPED / "products"


class _ProductFile(Frozen, frozen=True):
    description: str | None = None
    limits: str | None = None
    vars: dict[str, str | int | float] = {}
    ngpu: Mode | None = None
    local: Mode | None = None
    remote: Mode | None = None


class Product:
    def __init__(self, name_or_file: str, settings: ProductVars, runs_here: bool = True) -> None:
        self._path = find_toml(name_or_file, PRODUCTS, "product")
        file = read_toml(self._path, _ProductFile)
        self.name = self._path.stem
        self.description = file.description or self.name
        self._limits = file.limits
        tables = zip(get_args(ModeName), (file.ngpu, file.local or file.remote, file.remote), strict=True)
        self.modes: dict[ModeName, Mode] = {name: mode for name, mode in tables if mode is not None}
        chosen = settings.get(self.name, {})
        for name in chosen.keys() - file.vars.keys():
            raise unknown(f"setting of {self.name}", name, file.vars or ["(it has none)"])
        for name in file.vars.keys() & (placeholders.MACHINE_NAMES | placeholders.ADDRESS_NAMES):
            raise UsageError(f"{self._path}: the harness fills {{{name}}} itself; give that var another name")
        # On another host, ~ is the home of the user there.
        expand: Callable[[str], str] = os.path.expanduser if runs_here else str
        self._vars = {name: expand(str(value)) for name, value in (file.vars | chosen).items()}

    def layer(
        self, mode_name: ModeName, server_runs: bool = False, in_pods: bool = False, shares: tuple[int, ...] = ()
    ) -> Layer:
        """With `server_runs` the user has started the server, and the worker reaches it as a remote one."""
        uses_running_server = server_runs and mode_name != "ngpu"
        mode = self.modes.get("remote" if uses_running_server else mode_name)
        if mode is None:
            raise UsageError(
                f"{self.name} has no {mode_name} mode; choose a scenario for one of its modes: "
                f"{', '.join(self.modes) or 'none, so add an [ngpu], [local] or [remote] table'}"
            )
        where = f"{self._path}, {mode_name} mode"
        # A server of the user's takes the place of the one that the cluster would start.
        uses_pod = in_pods and not (uses_running_server and mode.pod and mode.pod.injected)
        mode = in_a_pod(mode, self._vars, where) if uses_pod else outside_pods(mode, where)
        limits = (mode.pod and mode.pod.limits) or self._limits
        if uses_running_server:
            mode = mode.without_server()
        binds = any("{bind_port}" in text for text in (*mode.server, *mode.server_env.values()))
        has_port = uses_running_server or mode.picks_its_address or binds
        if mode_name == "remote" and not has_port:
            raise UsageError(f"{where}: no `server` takes {{bind_port}}; add one, or pass --server HOST:PORT")
        if mode.proof.waits_for_server and not (mode.server or has_port):
            raise UsageError(f"{where}: waits_for_server needs a `server`; add one")
        self._check_placeholders(mode, has_port, where)
        if mode.share_setting not in (None, *self._vars):
            raise UsageError(f"{where}: {unknown('share_setting', mode.share_setting or '', self._vars)}")
        if shares:
            # For its heading. Each tenant's processes get their own.
            self._vars[self._share_setting(mode, where)] = "/".join(map(str, shares))
        proof = self._proof(mode, has_port, where)
        memory_limit = self._fill_vars(mode.memory_limit) if mode.memory_limit else proof.memory
        return Layer(
            product=self.name,
            description=self.description,
            mode_name=mode_name,
            mode=replace(mode, burst=mode.burst and self._fill_vars(mode.burst)),
            vars=self._vars,
            proof=proof,
            has_port=has_port,
            limits=self._fill_vars(limits) if limits else None,
            is_steady=self._path == PRODUCTS / "builtin.toml",
            memory_limit_bytes=parse_bytes(memory_limit, f"{where}: memory_limit") if memory_limit else None,
        )

    def _share_setting(self, mode: Mode, where: str) -> str:
        if (name := mode.share_setting) is None:
            raise UsageError(
                f"{self.name} has no setting for a tenant's share; leave out --shares, or name one as "
                "`share_setting` in its product file"
            )
        in_server, in_worker = (
            any(name in placeholders.names_in(text) for text in (*command, *variables.values()))
            for command, variables in ((mode.server, mode.server_env), (mode.prefix, mode.env))
        )
        if in_server and not mode.server_for_each_tenant:
            raise UsageError(f"{where}: one server cannot have each tenant's {{{name}}}; add server_for_each_tenant")
        if not (in_server or in_worker):
            raise UsageError(f"{where}: nothing that the harness starts takes {{{name}}}, so --shares would do nothing")
        return name

    def _proof(self, mode: Mode, has_port: bool, where: str) -> Proof:
        proof = mode.proof
        preloads = preloads_in({name: self._fill_vars(text) for name, text in mode.env.items()})
        memory = proof.memory and self._fill_vars(proof.memory)
        if memory:
            parse_bytes(memory, f"{where}: memory")
        return replace(
            proof,
            # A library in the worker's own scratch folder has no path yet, so it is known by its name.
            libraries=tuple(map(self._fill_vars, proof.libraries))
            or tuple(path.rpartition("/")[2] if "{" in path else path for path in preloads),
            absent_libraries=tuple(map(self._fill_vars, proof.absent_libraries)),
            memory=memory,
            waits_for_server=proof.waits_for_server or has_port,
        )

    def _fill_vars(self, text: str) -> str:
        unfilled = {name: f"{{{name}}}" for name in placeholders.names_in(text)}
        return placeholders.fill(text, unfilled | self._vars)

    def _check_placeholders(self, mode: Mode, has_port: bool, where: str) -> None:
        known = {*placeholders.MACHINE_NAMES, placeholders.TENANT, *self._vars}
        known |= placeholders.ADDRESS_NAMES if has_port else set()
        commands = (*mode.server, *mode.ready, *mode.stop, *mode.prefix)
        values = (*mode.server_env.values(), *mode.env.values(), mode.device or "", self._limits or "")
        for text in (*commands, *values, *mode.proof.libraries, *mode.proof.absent_libraries):
            for name in sorted(placeholders.names_in(text) - known):
                if name in placeholders.ADDRESS_NAMES:
                    raise UsageError(f"{where}: {{{name}}} needs a `server` that takes {{bind_port}}; add one")
                raise UsageError(f"{where}: {unknown('placeholder', name, sorted(known), 'add it under [vars]')}")
