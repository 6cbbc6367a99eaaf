"""A pod's exec stream: websocket frames whose first byte names the standard stream."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import websocket

from harness.hosts.remote import Shell

_STDIN, _STDOUT, _STDERR = b"\0", b"\1", b"\2"
_FRAME_BYTES = 32 << 10


class PodShell(Shell):
    """The client library's own reader cannot tell silence from an end, or share its socket between threads."""

    def __init__(self, frames: Any) -> None:
        self._frames = frames
        self._socket = frames.sock
        # One TLS connection must not be read and written at once.
        self._lock = threading.Lock()
        self._unread = b""

    def set_timeout(self, seconds: float) -> None:
        self._frames.settimeout(seconds)

    def readinto(self, buffer: Any) -> int:
        while not self._unread:
            self._await_frame()
            with self._using_socket():
                kind, frame = self._frames.recv_data_frame(control_frame=True)
            if kind == websocket.ABNF.OPCODE_CLOSE:
                return 0
            stream, data = frame.data[:1], frame.data[1:]
            if kind == websocket.ABNF.OPCODE_BINARY and stream == _STDOUT:
                self._unread = data
            elif kind == websocket.ABNF.OPCODE_BINARY and stream == _STDERR:
                self.note_errors(data)
        data, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        for start in range(0, len(data), _FRAME_BYTES):
            with self._using_socket():
                self._frames.send_binary(_STDIN + data[start : start + _FRAME_BYTES])
        return len(data)

    def end_input(self) -> None:
        """Older clusters cannot close one stream alone, and the pod takes its processes with it."""
        self.hang_up()

    def hang_up(self) -> None:
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self._frames.shutdown()
        super().close()

    def _await_frame(self) -> None:
        is_decrypted = getattr(self._socket, "pending", int)()
        if not (is_decrypted or select.select([self._socket], [], [], self._frames.gettimeout())[0]):
            raise TimeoutError

    @contextmanager
    def _using_socket(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except websocket.WebSocketTimeoutException as error:
            raise TimeoutError from error
        except websocket.WebSocketException as error:
            raise ConnectionError(error) from error
