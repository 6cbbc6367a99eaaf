"""The commands and environment of one scenario's processes. Each is built afresh, so none reaches another."""

import os
import sys
from collections.abc import Sequence

from harness.agent.network.messages import Route
from harness.plan import placeholders
from harness.plan.model import Layer, Mode
from harness.plan.redaction import secrets_in
from harness.worker.threads import ONE_THREAD

_FIXED = ONE_THREAD | {"PYTHONUNBUFFERED": "1"}
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
# Variables that are read as a process starts, and can put code into it.
_LOADERS = ("LD_", "PYTHON")


class Environment:
    def __init__(
        self,
        layer: Layer | None,
        device: str,
        scratch: str,
        token: str,
        route: Route | None = None,
        tenant: int = 1,
        share_pct: int | None = None,
    ) -> None:
        self.scratch = scratch
        self._mode = layer.mode if layer else Mode()
        self._values = (
            {placeholders.TENANT: str(tenant)}
            | {name: os.path.expanduser(value) for name, value in (layer.vars if layer else {}).items()}  # noqa: PTH111
            | ({self._mode.share_setting: str(share_pct)} if self._mode.share_setting and share_pct else {})
            | {"python": sys.executable, "device": device, "scratch": scratch, "token": token}
            | {name: str(getattr(route, name, "")) for name in placeholders.ADDRESS_NAMES}
        )
        tables = (layer.vars, self.variables(layer.mode.env), self.variables(layer.mode.server_env)) if layer else ()
        self.secrets = secrets_in(os.environ, {"token": token}, *tables)

    def fill(self, text: str) -> str:
        return placeholders.fill(text, self._values)

    def command(self, words: Sequence[str]) -> list[str]:
        return [self.fill(word) for word in words]

    def variables(self, overrides: dict[str, str]) -> dict[str, str]:
        variables = os.environ | _FIXED
        for name, text in overrides.items():
            inherited = variables.get(name) if name in _SEARCH_PATHS else None
            variables[name] = os.pathsep.join(filter(None, (self.fill(text), inherited)))
        return variables

    def before_fork(self, overrides: dict[str, str]) -> dict[str, str] | None:
        """The variables of a process to fork from, or None where only a fresh one is known to behave as it should."""
        mode = self._mode
        changing = {
            name for name, text in overrides.items() if placeholders.names_in(text) & placeholders.CHANGING_NAMES
        }
        only_sets_variables = not (mode.imports or changing or any(name.startswith(_LOADERS) for name in overrides))
        may_fork = only_sets_variables if mode.survives_fork is None else mode.survives_fork
        if not may_fork or mode.prefix or (mode.pod and mode.pod.injected):
            return None
        if any(name.startswith(_LOADERS) for name in changing):
            return None
        # The harness's own are read after the fork, which lets its built-in product share native's imports.
        early = (name for name in overrides if name not in changing and not name.startswith("HARNESS_"))
        return self.variables({name: overrides[name] for name in early})
