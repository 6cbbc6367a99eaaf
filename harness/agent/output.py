"""What a process prints: bounded, and free of secrets."""

import io
import threading
from collections import deque
from collections.abc import Callable, Sequence

from harness.plan.redaction import redact

FLOOD_BYTES = 64 << 20

_HEAD_BYTES = _TAIL_BYTES = 64 << 10
_MAX_LINE_BYTES = 8 << 10


class Output:
    """Keeps whole lines only, since a secret that was cut in two would no longer be recognised."""

    def __init__(
        self, pipe: io.BufferedReader, secrets: set[str], watched: Sequence[str], on_flood: Callable[[], None]
    ) -> None:
        self.flooded = False
        # Those of the watched messages that have been printed.
        self.printed: set[str] = set()
        self._watched = {message: message.encode() for message in watched}
        self._pipe = pipe
        self._secrets = set(secrets)
        self._on_flood = on_flood
        self._lock = threading.Lock()
        self._head: list[bytes] = []
        self._tail: deque[bytes] = deque()
        self._head_bytes = self._tail_bytes = self._omitted_bytes = self._unread_bytes = 0
        self._last_line = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def take(self) -> str:
        """What has come since the last call."""
        with self._lock:
            gap = [f"[{self._omitted_bytes} bytes left out]\n".encode()] if self._omitted_bytes else []
            lines = [*self._head, *gap, *self._tail]
            self._head, self._tail = [], deque()
            self._head_bytes = self._tail_bytes = self._omitted_bytes = self._unread_bytes = 0
        return self._text(b"".join(lines))

    def last_line(self) -> str:
        return self._text(self._last_line).strip()

    def wait_for_end(self) -> None:
        self._reader.join(timeout=5)

    def _text(self, data: bytes) -> str:
        return redact(data.decode(errors="replace"), self._secrets)

    def _read(self) -> None:
        in_long_line = False
        with self._pipe:
            while line := self._pipe.readline(_MAX_LINE_BYTES):
                self.printed |= {message for message, encoded in self._watched.items() if encoded in line}
                is_cut = len(line) == _MAX_LINE_BYTES and not line.endswith(b"\n")
                self._keep(line, omit=is_cut or in_long_line)
                in_long_line = is_cut
                if self._unread_bytes > FLOOD_BYTES:
                    self.flooded = True
                    self._on_flood()
                    return

    def _keep(self, line: bytes, omit: bool) -> None:
        with self._lock:
            # A short line costs as much to read as a long one.
            self._unread_bytes += max(len(line), 64)
            if omit:
                self._omitted_bytes += len(line)
                return
            if line.strip():
                self._last_line = line
            if self._head_bytes < _HEAD_BYTES:
                self._head.append(line)
                self._head_bytes += len(line)
                return
            self._tail.append(line)
            self._tail_bytes += len(line)
            while self._tail_bytes > _TAIL_BYTES:
                dropped = len(self._tail.popleft())
                self._tail_bytes -= dropped
                self._omitted_bytes += dropped
