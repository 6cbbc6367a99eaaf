"""The server's host memory for copies. Touching new pages takes longer than sending them, so buffers are reused."""

import torch

from harness.builtin import internals, values

_LARGEST_BYTES = 256 << 20


class Staging:
    def __init__(self, device: torch.device) -> None:
        self._is_pinned = device.type == "cuda"
        self._spare = values.host_bytes(0)
        self._own_users = internals.storage_users(self._spare)

    def get_bytes(self, count: int) -> torch.Tensor:
        """Its storage holds at least that many."""
        if count > _LARGEST_BYTES:
            return values.host_bytes(count)
        if self._is_pinned:  # torch keeps such buffers, and knows when the card is done with one.
            return torch.empty(count, dtype=torch.uint8, device="cpu", pin_memory=True)
        if len(self._spare) < count or internals.storage_users(self._spare) > self._own_users:
            self._spare = values.host_bytes(count)
        return self._spare
