"""Reads a socket without falling asleep at once. Waking a core takes longer than most operators, and CUDA polls too."""

import io
import math
import os
import select
import socket
import time
from pathlib import Path
from typing import Any

# Short enough that an idle server is asleep before another scenario is timed.
_POLL_S = 0.003
# With fewer, polling would take the core that the other side or the link needs.
_MIN_CORES = 3
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def _usable_cores() -> float:
    """A container sees all of its node's cores, and is paused once it has used its quota."""
    quota, period = _CPU_QUOTA.read_text().split() if _CPU_QUOTA.exists() else ("max", "")
    return min(len(os.sched_getaffinity(0)), math.inf if quota == "max" else int(quota) / int(period))


class PollingReader(io.RawIOBase):
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._poll_s = _POLL_S if _usable_cores() >= _MIN_CORES else 0.0
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        deadline = time.monotonic() + self._poll_s
        while time.monotonic() < deadline and not self._poller.poll(0):
            os.sched_yield()
        return self._connection.recv_into(buffer)
