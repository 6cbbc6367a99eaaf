"""Typed messages over a byte stream, between the harness's own processes."""

import os
import struct
from typing import IO, Any

import msgspec

MAX_MESSAGE_BYTES = 256 << 20

_LENGTH = struct.Struct("!I")


class Channel:
    def __init__(self, reader: IO[bytes], writer: IO[bytes], incoming: Any) -> None:
        self._reader = reader
        self._writer = writer
        self._decoder = msgspec.msgpack.Decoder(incoming)

    @classmethod
    def to_parent(cls, incoming: Any) -> "Channel":
        """A child's end. Its standard input is a socket, which wrappers pass on and no stray print can reach."""
        descriptor = os.dup(0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        return cls(os.fdopen(descriptor, "rb"), os.fdopen(os.dup(descriptor), "wb"), incoming)

    def send(self, message: object) -> None:
        payload = msgspec.msgpack.encode(message)
        self._writer.write(_LENGTH.pack(len(payload)) + payload)
        self._writer.flush()

    def receive(self) -> Any:
        """Raises EOFError when the other side has gone."""
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        if length > MAX_MESSAGE_BYTES:
            raise EOFError(f"a message of {length} bytes is over the limit")
        return self._decoder.decode(self._read(length))

    def _read(self, count: int) -> bytes:
        data = self._reader.read(count)
        if len(data) != count:
            raise EOFError
        return data
