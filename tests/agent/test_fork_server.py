import os
import sys
import time

import psutil
import pytest

from harness.agent import forking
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


def hashes_by_round(tmp_path, monkeypatch, cores, life, left_s=1e6, memory=1e12):
    """A string's hash is as good as a name for the fresh process that a fork comes from."""
    monkeypatch.setattr(forking, "usable_cores", lambda: cores)
    monkeypatch.setattr(forking, "usable_bytes", lambda: memory)
    monkeypatch.setattr(forking, "_LIFE_IN_IMPORTS", life)
    (tmp_path / "report.py").write_text("raise SystemExit(print(hash('text')) or 3)")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]), "PYTHONHASHSEED": "random"}
    by_round, seen, counts = forking.ForkServersByRound(), [], set()
    try:
        for _ in range(4):
            by_round.begin_round(2, left_s)
            server = by_round.find(lambda servers: servers.find(("json",), env, set(), time.monotonic() + 60))
            counts.add(len(psutil.Process().children()))
            fork = Process("worker", python_module("report"), env, set(), fork_server=server.socket)
            with pytest.raises(FaultError) as ending:
                fork.require_alive(grace_s=30)
            seen.append(str(ending.value))
    finally:
        stop_all()
    assert len(counts) == 1, "a round has started a fork server, or left one behind"
    return [seen.index(each) for each in seen]


@pytest.mark.parametrize(
    ("settings", "parents"),
    [
        ({"cores": 8, "life": 1e9}, [0, 1, 2, 3]),
        ({"cores": 4, "life": 1e9}, [0, 1, 0, 1]),
        ({"cores": 8, "life": 1e9, "memory": 6e9}, [0, 0, 0, 0]),
        ({"cores": 4, "life": 0}, [0, 1, 2, 3]),
        ({"cores": 1, "life": 0, "left_s": 0}, [0, 0, 0, 0]),
    ],
)
def test_rounds_have_different_parents_as_far_as_there_is_room(tmp_path, monkeypatch, settings, parents):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    assert hashes_by_round(tmp_path, monkeypatch, **settings) == parents
