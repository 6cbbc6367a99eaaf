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
        self.new_bytes = 0 if reply.is_view else sum(blueprint.nbytes for blueprint in self.stored)
        # The usual outcomes, which need no search through the result.
        self.only_tensor = self.stored[0] if isinstance(reply.result, wire.Stored) and not reply.relaid else None
        self.only_operand = reply.result.operand if isinstance(reply.result, wire.Same) and not reply.relaid else None
        items = reply.result.items if isinstance(reply.result, wire.Items) and not reply.relaid else [None]
        self._is_list = all(isinstance(item, wire.Stored) for item in items)

    def build(
        self, first_handle: int, free: Callable[[int], None], sources: list[Any], returned: list[torch.Tensor]
    ) -> Any:
        stored = [blueprint.build(number, free) for number, blueprint in enumerate(self.stored, first_handle)]
        if self._is_list:
            return stored
        for operand, layout in self.relaid:
            change_layout(sources[operand], layout)
        remote, host = iter(stored), iter(returned)

        def tensor_for(node: object) -> Any:
            if isinstance(node, wire.Same):
                return sources[node.operand]
            return next(remote if isinstance(node, wire.Stored) else host)

        return values.decode(self._result, tensor_for)
