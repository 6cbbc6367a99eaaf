"""Typed messages over a byte stream, between the harness's own processes."""

import os
import select
import struct
import threading
from contextlib import suppress
from typing import IO, Any

import msgspec

MAX_MESSAGE_BYTES = 256 << 20
# The line after which an agent on another host sends only messages.
GREETING = b"harness-agent-ready\n"

_LENGTH = struct.Struct("!I")
_BEATS_PER_SILENCE = 6


class Channel:
    def __init__(self, reader: IO[bytes], writer: IO[bytes], incoming: Any) -> None:
        self._reader = reader
        self._writer = writer
        self._decoder = msgspec.msgpack.Decoder(incoming)
        self._writing = threading.Lock()
        self._silenced = threading.Event()

    @classmethod
    def to_parent(cls, incoming: Any) -> "Channel":
        """A child's end. Its standard input is a socket, which wrappers pass on and no stray print can reach."""
        descriptor = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        return cls(os.fdopen(descriptor, "rb"), os.fdopen(os.dup(descriptor), "wb"), incoming)

    def send(self, message: object) -> None:
        self._write(msgspec.msgpack.encode(message))

    def keep_alive(self, silence_s: float) -> None:
        """Sends empty messages, so that the other side can take that long a silence for a lost connection."""

        def beat() -> None:
            with suppress(OSError, ValueError):
                while not self._silenced.wait(silence_s / _BEATS_PER_SILENCE):
                    self._write(b"")

        threading.Thread(target=beat, daemon=True).start()

    def fall_silent(self) -> None:
        self._silenced.set()

    def has_message(self, within_s: float) -> bool:
        """Only where the other side waits for each answer, so that no message is left in the reader's buffer."""
        return bool(select.select([self._reader], [], [], within_s)[0])

    def receive(self) -> Any:
        """Raises EOFError when the other side has gone."""
        length = 0
        while not length:
            (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        if length > MAX_MESSAGE_BYTES:
            raise EOFError(f"a message of {length} bytes is over the limit")
        return self._decoder.decode(self._read(length))

    def _write(self, payload: bytes) -> None:
        with self._writing:
            self._writer.write(_LENGTH.pack(len(payload)) + payload)
            self._writer.flush()

    def _read(self, count: int) -> bytes:
        data = self._reader.read(count)
        if len(data) != count:
            raise EOFError
        return data
