"""Makes a call's result on the client, from the server's description of it."""

from collections.abc import Callable
from typing import Any

import torch

from harness.builtin import values, wire
from harness.builtin.tensor import Blueprint, change_layout


class Outcome:
    """What a call returned, and so what every replay of it returns."""

    def __init__(self, reply: wire.Reply, is_inference: bool) -> None:
        self._result = reply.result
        self.relaid = reply.relaid
        self.stored = [Blueprint.of(node.layout, is_inference) for node in values.nodes_in(reply.result, wire.Stored)]
        # The two usual outcomes, which the client makes without `build`.
        self.only_tensor = self.stored[0] if isinstance(reply.result, wire.Stored) and not reply.relaid else None
        self.only_operand = reply.result.operand if isinstance(reply.result, wire.Same) and not reply.relaid else None

    def build(
        self, first_handle: int, free: Callable[[int], None], sources: list[Any], returned: list[torch.Tensor]
    ) -> Any:
        if self.only_tensor:
            return self.only_tensor.build(first_handle, free)
        for operand, layout in self.relaid:
            change_layout(sources[operand], layout)
        stored = (blueprint.build(number, free) for number, blueprint in enumerate(self.stored, first_handle))
        host = iter(returned)

        def tensor_for(node: object) -> Any:
            if isinstance(node, wire.Same):
                return sources[node.operand]
            return next(stored if isinstance(node, wire.Stored) else host)

        return values.decode(self._result, tensor_for)
