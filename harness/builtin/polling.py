"""Reads a socket without falling asleep at once. Waking a core takes longer than most operators, and CUDA polls too."""

import io
import os
import select
import socket
import time
from typing import Any

from harness.worker.limits import usable_cores

# Short enough that an idle server is asleep before another scenario is timed.
_POLL_S = 0.003
# With fewer, polling would take the core that the other side or the link needs.
_MIN_CORES = 3


class PollingReader(io.RawIOBase):
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._poll_s = _POLL_S if usable_cores() >= _MIN_CORES else 0.0
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        deadline = time.monotonic() + self._poll_s
        while time.monotonic() < deadline and not self._poller.poll(0):
            os.sched_yield()
        return self._connection.recv_into(buffer)
