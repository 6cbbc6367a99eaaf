"""The client's end of a session: it batches messages, and waits only when asked to."""

import torch

from harness.builtin import values, wire
from harness.builtin.spares import Spares
from harness.builtin.transport import Transport

# After a wait the first kernel is sent at once, so that the device starts early. Each batch is then one longer than the
# last: system calls and the server's lag behind the client cost about the same, and their sum is least.
_FULL_BATCH = 32
# A larger upload is sent before its call returns, in place of being copied.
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
}


class Session:
    def __init__(self, transport: Transport) -> None:
        self.round_trips = 0
        self._transport = transport
        self._queue: list[wire.Message] = []
        self._uploads: list[torch.Tensor] = []
        self._has_borrowed = False
        self._batch_size = 1
        self._broken = False
        # Finalisers call this from any thread at any moment, so it takes no lock and sends nothing.
        self.enqueue = self._queue.append
        self.spares = Spares()
        # Shortcuts do the work of `replay` themselves, with these.
        self.room: float = 1
        self.next_handle = 0

    def reserve_handles(self, count: int) -> int:
        first = self.next_handle
        self.next_handle += count
        return first

    def upload(self, tensor: torch.Tensor) -> tuple[int, wire.Layout]:
        """`end_uploads` must follow the call that uses it."""
        is_large = tensor.numel() * tensor.element_size() > _MAX_HELD_BYTES
        dense = values.packed(tensor, is_snapshot=not is_large)
        handle, layout = self.reserve_handles(1), values.dense_layout(dense)
        self._uploads.append(dense)
        self._has_borrowed |= is_large
        self.enqueue(wire.Put(handle, layout))
        return handle, layout

    def end_uploads(self, handles: list[int]) -> None:
        self._queue += handles
        if self._has_borrowed:
            self._flush()

    def replay(self, signature: int, operands: list[wire.Operand], new_handles: int, weight: float) -> int:
        """Gives the first of the result's handles."""
        first = self.next_handle
        self.next_handle = first + new_handles
        self.enqueue((signature, first, *operands))
        self.room -= weight
        if self.room <= 0:
            self.send_batch()
        return first

    def send_batch(self) -> None:
        self._batch_size = min(self._batch_size + 1, _FULL_BATCH)
        self._flush()
        if len(self.spares.watched) > _FULL_BATCH:
            self.spares.collect()

    def ask(self, message: wire.Question, target: torch.Tensor | None = None) -> tuple[wire.Reply, list[torch.Tensor]]:
        """Waits for the reply and the host tensors that come with it, or for the values of `target`."""
        self._batch_size = 1
        self._flush(message)
        self.round_trips += 1
        self._broken = True
        self.spares.collect(is_waiting=True)
        reply = self._transport.receive()
        returned = [values.allocate(node.layout) for node in values.nodes_in(reply.result, wire.Returned)]
        for tensor in returned if target is None or reply.failure else [target]:
            self._transport.receive_into(tensor)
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
        batch += last
        uploads, self._uploads = self._uploads, []
        self.room, self._has_borrowed = self._batch_size, False
        self._transport.send(batch, uploads)
        self._broken = False
