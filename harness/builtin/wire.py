"""What client and server say to each other: typed MessagePack frames, each followed by its tensors' raw bytes."""

from __future__ import annotations

import io
import socket
import struct
from collections.abc import Sequence
from typing import Literal

import msgspec

from harness.builtin.polling import PollingReader

MAX_FRAME_BYTES = 16 << 20
MAX_HELLO_BYTES = 1 << 10
MAX_TENSOR_BYTES = 16 << 30

_LENGTH = struct.Struct("!I")


class WireError(ConnectionError):
    """The peer broke the protocol."""


class HungUpError(WireError):
    pass


class Layout(msgspec.Struct, frozen=True, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int = 0
    conj: bool = False
    neg: bool = False


class _Node(msgspec.Struct, frozen=True, tag=True):
    """A part of an operator's arguments or result that MessagePack has no type for."""


class Slot(_Node, frozen=True):
    """An argument filled by the call's next operand."""


class Named(_Node, frozen=True):
    """A dtype, layout or memory format, by its name in `torch`."""

    name: str


class Device(_Node, frozen=True):
    side: Literal["host", "server"]


class Complex(_Node, frozen=True):
    real: float
    imag: float


class Stored(_Node, frozen=True):
    """A result that stays on the server, under the call's next handle."""

    layout: Layout


class Returned(_Node, frozen=True):
    """A result for the host, whose bytes follow the reply."""

    layout: Layout


class Same(_Node, frozen=True):
    """A result that is one of the call's own operands."""

    operand: int


class Items(_Node, frozen=True):
    items: list[Value]


Value = bool | int | float | str | Slot | Named | Device | Complex | Stored | Returned | Same | Items | None
# An int is a tensor's handle; a float is a scalar that may change from call to call.
Operand = int | float
Settings = tuple[bool | str, ...]


class _Message(msgspec.Struct, tag=True, gc=False, omit_defaults=True):
    """A map on the wire, since arrays are replays."""


class Hello(_Message):
    token: str
    torch_version: str


class Put(_Message):
    """Hold a host tensor, whose bytes follow the frame."""

    handle: int
    layout: Layout


class Define(_Message):
    """Remember a call as `signature`."""

    signature: int
    operator: str
    args: list[Value]
    kwargs: dict[str, Value]


class Call(_Message):
    """Run a remembered call, and reply."""

    signature: int
    operands: list[Operand]
    first_handle: int
    host_rng: bytes | None = None


class Configure(_Message):
    settings: Settings


class Seed(_Message):
    seed: int


class Forget(_Message):
    """Drop every remembered call."""


class Sync(_Message):
    """Reply once the device is idle."""

    empty_cache: bool = False


class FindStorage(_Message):
    """Reply with the identity and the size in bytes of a tensor's storage."""

    handle: int


class Read(_Message):
    """Reply with the one number that a tensor holds."""

    handle: int


class Get(_Message):
    """Reply, and send a tensor's values in that layout."""

    handle: int
    layout: Layout


Question = Call | Read | Get | Sync | FindStorage
# Runs a call again with no reply: its signature, the first handle for its results, and then its operands.
Replay = tuple[Operand, ...]
# A bare int frees that handle.
Message = int | Replay | Define | Put | Configure | Seed | Forget | Question


class Failure(msgspec.Struct):
    kind: str
    message: str


class Reply(msgspec.Struct, omit_defaults=True):
    result: Value = None
    relaid: list[tuple[int, Layout]] = []
    replayable: bool = False
    # The result shares its first operand's memory. `reshape` and its like do for some layouts only.
    is_view: bool = False
    host_rng: bytes | None = None
    failure: Failure | None = None


class Wire[T]:
    """One end of a connection that receives frames of one type."""

    def __init__(self, connection: socket.socket, incoming: type[T]) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection = connection
        self._reader = io.BufferedReader(PollingReader(connection), 1 << 16)
        self._encode = msgspec.msgpack.Encoder().encode
        self._decode = msgspec.msgpack.Decoder(incoming).decode

    def send(self, content: object, tensors: Sequence[memoryview] = ()) -> None:
        frame = self._encode(content)
        if len(frame) > MAX_FRAME_BYTES:
            raise WireError(f"a frame of {len(frame)} bytes is over the limit of {MAX_FRAME_BYTES}")
        parts: list[bytes | memoryview] = [_LENGTH.pack(len(frame)) + frame, *tensors]
        if tensors and sum(map(len, tensors)) < 1 << 16:
            parts = [b"".join(parts)]
        for part in parts:
            self._connection.sendall(part)

    def receive(self, limit: int = MAX_FRAME_BYTES) -> T:
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        if length > limit:
            raise WireError(f"a frame of {length} bytes is over the limit of {limit}")
        try:
            return self._decode(self._read(length))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise WireError(f"malformed frame: {error}") from error

    def receive_into(self, buffer: memoryview) -> None:
        if self._reader.readinto(buffer) != len(buffer):
            raise WireError("the connection closed in the middle of a tensor")

    def close(self) -> None:
        self._reader.close()
        self._connection.close()

    def _read(self, count: int) -> bytes:
        data = self._reader.read(count)
        if len(data) != count:
            raise HungUpError("the connection closed")
        return data
