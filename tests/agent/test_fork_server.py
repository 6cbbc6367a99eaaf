import os
import sys
import time

import pytest

from harness.agent.forking import ForkServers
from harness.agent.process import Process, stop_all
from harness.rpc.child import FaultError, python_module

MODULES = {
    "first": "",
    "connects": "import socket; kept = socket.socket()",
    "broken": "raise ValueError",
    "harmless": "",
    "report": "import os, sys\n"
    "print(sorted({'connects', 'broken', 'harmless'} & sys.modules.keys()), os.environ['WHO'])\n"
    "sys.exit(3)",
}


def test_a_fork_has_the_harmless_imports_and_its_own_variables_and_exit_code(tmp_path):
    for name, text in MODULES.items():
        (tmp_path / f"{name}.py").write_text(text)
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]), "PYTHONUNBUFFERED": "1"}
    servers, deadline = ForkServers(), time.monotonic() + 60
    try:
        assert servers.find(("connects",), env, set(), deadline) is None
        server = servers.find(("first", "connects", "broken", "harmless"), env, set(), deadline)
        fork = Process("worker", python_module("report"), env | {"WHO": "me"}, set(), fork_server=server.socket)
        with pytest.raises(FaultError, match=r"exited with code 3: \['harmless'\] me"):
            fork.require_alive(grace_s=30)
    finally:
        stop_all()
