import socket
import threading
import time

import pytest

from harness.builtin import polling


@pytest.mark.parametrize(("quota", "polls"), [("max 100000", True), ("400000 100000", True), ("200000 100000", False)])
def test_it_polls_only_with_cores_to_spare_and_reads_either_way(quota, polls, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(quota + "\n")
    yields = []
    monkeypatch.setattr("harness.worker.limits._GROUP", tmp_path)
    monkeypatch.setattr(polling, "_POLL_S", 60)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(16)))
    monkeypatch.setattr("os.sched_yield", lambda: yields.append(time.sleep(0.001)))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        threading.Timer(0.2, theirs.sendall, [b"late"]).start()
        assert polling.PollingReader(ours).read(9) == b"late"
    assert bool(yields) == polls
