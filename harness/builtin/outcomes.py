"""Makes a call's result on the client, from the server's description of it."""

from collections.abc import Callable
from typing import Any

import torch

from harness.builtin import values, wire
from harness.builtin.tensor import Blueprint, Handle, blueprint_of


class Outcome:
    """What a call returned, and so what every replay of it returns."""

    def __init__(self, reply: wire.Reply) -> None:
        self._result = reply.result
        self._relaid = [(operand, blueprint_of(layout)) for operand, layout in reply.relaid]
        self.stored: list[Blueprint] = []
        values.decode(reply.result, self._note)
        # The two usual outcomes, which the client makes without `build`.
        self.only_tensor = self.stored[0] if isinstance(reply.result, wire.Stored) and not reply.relaid else None
        self.only_operand = reply.result.operand if isinstance(reply.result, wire.Same) and not reply.relaid else None

    def _note(self, node: object) -> None:
        if isinstance(node, wire.Stored):
            self.stored.append(blueprint_of(node.layout))

    def build(
        self, first_handle: int, free: Callable[[int], None], sources: list[Any], returned: list[torch.Tensor]
    ) -> Any:
        for operand, blueprint in self._relaid:
            blueprint.reshape(sources[operand])
        stored = (
            blueprint.build(Handle(number, blueprint.key, free))
            for number, blueprint in enumerate(self.stored, first_handle)
        )
        host = iter(returned)

        def tensor_for(node: object) -> Any:
            if isinstance(node, wire.Same):
                return sources[node.operand]
            return next(stored if isinstance(node, wire.Stored) else host)

        return values.decode(self._result, tensor_for)
