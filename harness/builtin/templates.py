"""A call as the server remembers it, with its operands left out."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from harness.builtin import internals, values, wire
from harness.builtin.operators import find_operator

HOST = torch.device("cpu")

_SLOT = object()

Result = wire.Same | wire.Stored | wire.Returned


class Template:
    def __init__(self, call: wire.Define, device: torch.device) -> None:
        def special(node: object) -> object:
            if isinstance(node, wire.Device):
                return HOST if node.side == "host" else device
            return _SLOT

        self.operator = find_operator(call.operator)
        self.run: Callable[[list[Any]], Any] = self._run_operator
        # For each tensor of a replay's result: the operand that it is, or its shape and strides.
        self.expected: list[int | tuple[tuple[int, ...], tuple[int, ...]]] = []
        self.gives_one_new_tensor = False
        self._function = internals.function_of(self.operator.overload)
        self._args = [values.decode(value, special) for value in call.args]
        self._kwargs = {name: values.decode(value, special) for name, value in call.kwargs.items()}
        slots = [position for position, value in enumerate(self._args) if value is _SLOT]
        # None where some operands are inside lists or keywords.
        self._slots = slots if len(slots) == _count_slots([self._args, list(self._kwargs.values())]) else None
        if self._slots == list(range(len(slots))):
            function, rest = functools.partial(self._function, **self._kwargs), self._args[len(slots) :]
            self.run = lambda operands: function(*operands, *rest)

    def bind(self, operands: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        supply = iter(operands)
        return _fill(self._args, supply), {name: _fill(value, supply) for name, value in self._kwargs.items()}

    def prepare_replays(self, operands: list[Any], result: object, nodes: list[Result]) -> None:
        self.expected = [
            node.operand if isinstance(node, wire.Same) else (node.layout.shape, node.layout.stride) for node in nodes
        ]
        if isinstance(result, torch.Tensor) and isinstance(nodes[0], wire.Stored):
            self.gives_one_new_tensor = True
            if self.operator.is_view and _data_of(result) == _data_of(operands[0]):
                # A third of the time of an operator that is called through its schema.
                layout = (tuple(result.shape), result.stride(), result.storage_offset())
                self.run = lambda operands: operands[0].as_strided(*layout)

    def _run_operator(self, operands: list[Any]) -> Any:
        if self._slots is None:
            args, kwargs = self.bind(operands)
            return self._function(*args, **kwargs)
        args = self._args.copy()
        for index, position in enumerate(self._slots):
            args[position] = operands[index]
        return self._function(*args, **self._kwargs)


def _data_of(tensor: torch.Tensor) -> object:
    """Tensors that agree in this differ only in their shape, strides and offset."""
    return internals.storage_id(tensor), tensor.dtype, tensor.is_conj(), tensor.is_neg()


def _count_slots(value: Any) -> int:
    return sum(map(_count_slots, value)) if type(value) is list else int(value is _SLOT)


def _fill(value: Any, supply: Iterator[Any]) -> Any:
    if type(value) is list:
        return [_fill(item, supply) for item in value]
    return next(supply) if value is _SLOT else value
