"""Product files for tests/support/layer.py."""

import json

from tests.support.cli import REPOSITORY, SUPPORT

ECHO_SERVER = ["{python}", str(SUPPORT / "echo_server.py"), "{bind_host}", "{bind_port}"]


def product(harness, behaviour, mode="ngpu", name=None, env=None, proof="", **keys):
    """Writes the file, and gives its name."""
    variables = {"TEST_LAYER": behaviour, "PYTHONPATH": str(REPOSITORY)} | (env or {})
    keys = {"imports": ["tests.support.layer"]} | keys
    if mode == "remote":
        keys = {"server": ECHO_SERVER} | keys
        variables |= {"TEST_HOST": "{connect_host}", "TEST_PORT": "{connect_port}"}
    lines = [f"[{mode}]", *_pairs(keys), f"[{mode}.env]", *_pairs(variables), f"[{mode}.proof]", proof]
    return harness.write(f"{name or behaviour}.toml", "\n".join(lines))


def _pairs(table):
    return [f"{key} = {json.dumps(value)}" for key, value in table.items()]
