"""The agent's handle on a keeper that a fork server has made, and that is therefore not its own child."""

import os
import select
import signal
import socket
import subprocess
import threading
from contextlib import suppress


class ForkedKeeper:
    """As much of a Popen as a Process needs."""

    def __init__(self, server: socket.socket, stdin: int, lifeline: int) -> None:
        (output, their_output), (status, their_status) = os.pipe(), os.pipe()
        self.stdout, self._status = os.fdopen(output, "rb"), os.fdopen(status, "rb", buffering=0)
        with open(os.devnull, "rb") as nothing, suppress(ConnectionError):  # noqa: PTH123
            own_stdin = nothing.fileno() if stdin == subprocess.DEVNULL else stdin
            socket.send_fds(server, [b"."], [own_stdin, their_output, lifeline, their_status])
        os.close(their_output)
        os.close(their_status)
        self.pid = int(self._status.readline() or 0)
        self.returncode: int | None = None
        self._reading = threading.Lock()

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        with self._reading:
            if self.returncode is None:
                if not select.select([self._status], [], [], timeout)[0]:
                    raise subprocess.TimeoutExpired("keeper", timeout or 0)
                with self._status:
                    self.returncode = int(self._status.read() or -signal.SIGKILL)
            return self.returncode
