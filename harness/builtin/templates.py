"""A call as the server remembers it, with its operands left out."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from harness.builtin import internals, values, wire
from harness.builtin.bindings import quickest_function
from harness.builtin.operators import find_operator

HOST = torch.device("cpu")

_SLOT = object()

Result = wire.Same | wire.Stored | wire.Returned
Tensors = dict[int, torch.Tensor]
QuickReplay = Callable[[Tensors, list[Any]], Any]


class ChangingShapeError(values.UnsupportedError):
    def __init__(self) -> None:
        super().__init__("this operator, whose result's shape depends on its operands' values")


class Template:
    def __init__(self, call: wire.Define, device: torch.device) -> None:
        def special(node: object) -> object:
            if isinstance(node, wire.Device):
                return HOST if node.side == "host" else device
            return _SLOT

        self.operator = find_operator(call.operator)
        # For each tensor of a replay's result: the operand that it is, or its shape and strides.
        self.expected: list[int | tuple[tuple[int, ...], tuple[int, ...]]] = []
        # For a replay that gives one new tensor. It takes the server's tensors and the message's operands.
        self.quick_replay: QuickReplay | None = None
        self._function = internals.function_of(self.operator.overload)
        self._args = [values.decode(value, special) for value in call.args]
        self._kwargs = {name: values.decode(value, special) for name, value in call.kwargs.items()}

    def bind(self, operands: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        supply = iter(operands)
        return _fill(self._args, supply), {name: _fill(value, supply) for name, value in self._kwargs.items()}

    def run(self, operands: list[Any]) -> Any:
        args, kwargs = self.bind(operands)
        return self._function(*args, **kwargs)

    def expect(self, nodes: list[Result]) -> None:
        self.expected = [
            node.operand if isinstance(node, wire.Same) else (node.layout.shape, node.layout.stride) for node in nodes
        ]

    def speed_up(self, operands: list[Any], result: torch.Tensor) -> None:
        """After a replay that gave one new tensor. The usual forms of a call each get code with no loop in it."""
        shape, stride, count = tuple(result.shape), result.stride(), len(operands)
        if self.operator.is_view and _data_of(result) == _data_of(operands[0]):
            offset = result.storage_offset()
            self.quick_replay = lambda tensors, given: tensors[given[0]].as_strided(shape, stride, offset)
            return
        self._function = quickest_function(self.operator.overload, *self.bind(operands), result)
        function = functools.partial(self._function, **self._kwargs) if self._kwargs else self._function
        slots = [position for position, value in enumerate(self._args) if value is _SLOT]
        are_tensors, rest = [isinstance(each, torch.Tensor) for each in operands], tuple(self._args[count:])
        form = "".join("T" if each else "f" for each in are_tensors) if slots == list(range(count)) else None

        def any_form(tensors: Tensors, given: list[Any]) -> Any:
            filled = [tensors[each] if type(each) is int else each for each in given]
            if len(slots) < count:
                return self.run(filled)
            args = self._args.copy()
            for position, value in zip(slots, filled, strict=True):
                args[position] = value
            return function(*args)

        forms: dict[str | None, QuickReplay] = {
            "T": lambda tensors, given: function(tensors[given[0]], *rest),
            "Tf": lambda tensors, given: function(tensors[given[0]], given[1], *rest),
            "TT": lambda tensors, given: function(tensors[given[0]], tensors[given[1]], *rest),
            "TTT": lambda tensors, given: function(tensors[given[0]], tensors[given[1]], tensors[given[2]], *rest),
        }
        run = forms.get(form, any_form)

        def checked(tensors: Tensors, given: list[Any]) -> Any:
            result = run(tensors, given)
            if result.shape != shape or result.stride() != stride:
                raise ChangingShapeError
            return result

        self.quick_replay = checked


def _data_of(tensor: torch.Tensor) -> object:
    """Tensors that agree in this differ only in their shape, strides and offset."""
    return internals.storage_id(tensor), tensor.dtype, tensor.is_conj(), tensor.is_neg()


def _fill(value: Any, supply: Iterator[Any]) -> Any:
    if type(value) is list:
        return [_fill(item, supply) for item in value]
    return next(supply) if value is _SLOT else value
