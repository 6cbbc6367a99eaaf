"""The client's end of a session: it batches messages, and waits only when asked to."""

import torch

from harness.builtin import values, wire
from harness.builtin.transport import Transport

# The first batch after a wait is short, so that the device starts early; longer ones save system calls, but
# leave the server more to do once the client waits.
_FIRST_BATCH = 4
_FULL_BATCH = 8
_MAX_HELD_BYTES = 1 << 20

_ERRORS: dict[str, type[Exception]] = {
    error.__name__: error
    for error in (
        IndexError,
        NotImplementedError,
        TypeError,
        ValueError,
        ZeroDivisionError,
        torch.OutOfMemoryError,
        torch.linalg.LinAlgError,  # type: ignore[attr-defined]
    )
} | {values.UnsupportedError.__name__: NotImplementedError}


class Session:
    def __init__(self, transport: Transport) -> None:
        self.round_trips = 0
        self._transport = transport
        self._queue: list[wire.Message] = []
        self._uploads: list[memoryview] = []
        self._calls_queued = 0
        self._batch_size = _FIRST_BATCH
        self._next_handle = 0
        self._broken = False
        # Finalisers call this from any thread at any moment, so it takes no lock and sends nothing.
        self.enqueue = self._queue.append

    def reserve_handles(self, count: int) -> int:
        first = self._next_handle
        self._next_handle += count
        return first

    def upload(self, tensor: torch.Tensor) -> tuple[int, wire.Layout]:
        layout, data = values.pack(tensor)
        handle = self.reserve_handles(1)
        self._uploads.append(data)
        self.enqueue(wire.Put(handle, layout))
        if len(data) > _MAX_HELD_BYTES:
            self._flush()
        return handle, layout

    def replay(self, signature: int, operands: list[wire.Operand], new_handles: int) -> int:
        """Gives the first of the result's handles."""
        first = self._next_handle
        self._next_handle = first + new_handles
        self.enqueue(wire.Replay(signature, operands, first))
        self._calls_queued += 1
        if self._calls_queued >= self._batch_size:
            self._flush()
            self._batch_size = _FULL_BATCH
        return first

    def ask(self, message: wire.Question) -> tuple[wire.Reply, list[torch.Tensor]]:
        """Waits for the reply and the host tensors that come with it."""
        self._flush(message)
        self._batch_size = _FIRST_BATCH
        self.round_trips += 1
        self._broken = True
        reply = self._transport.receive()
        returned: list[torch.Tensor] = []

        def read(node: object) -> None:
            if isinstance(node, wire.Returned):
                returned.append(values.unpack(node.layout, self._transport.receive_into))

        values.decode(reply.result, read)
        self._broken = False
        if reply.failure:
            raise _ERRORS.get(reply.failure.kind, RuntimeError)(reply.failure.message)
        return reply, returned

    def _flush(self, *last: wire.Message) -> None:
        # An exchange that was cut short would leave the next call reading this one's reply.
        if self._broken:
            raise ConnectionError("the connection to the remote GPU was lost or interrupted")
        self._broken = True
        batch = self._queue[:]
        del self._queue[: len(batch)]
        uploads, self._uploads = self._uploads, []
        self._calls_queued = 0
        self._transport.send([*batch, *last], uploads)
        self._broken = False
