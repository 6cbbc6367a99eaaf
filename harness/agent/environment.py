"""The commands and environment of one scenario's processes. Each is built afresh, so none reaches another."""

import os
import sys
from collections.abc import Sequence

from harness.agent.network.messages import Route
from harness.plan import placeholders
from harness.plan.model import Layer
from harness.plan.redaction import secrets_in
from harness.worker.threads import ONE_THREAD

_FIXED = ONE_THREAD | {"PYTHONUNBUFFERED": "1"}
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")


class Environment:
    def __init__(self, layer: Layer | None, device: str, scratch: str, token: str, route: Route | None = None) -> None:
        self.scratch = scratch
        self._values = (
            {name: os.path.expanduser(value) for name, value in (layer.vars if layer else {}).items()}  # noqa: PTH111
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
