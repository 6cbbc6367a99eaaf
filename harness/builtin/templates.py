"""A call as the server remembers it, with its operands left out."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from harness.builtin import internals, values, wire
from harness.builtin.bindings import quickest_function
from harness.builtin.operators import find_operator

_SLOT = object()

Result = wire.Same | wire.Stored | wire.Returned
Tensors = dict[int, torch.Tensor]
# It takes a wire.Replay.
Replayer = Callable[[Any], None]


class ChangingShapeError(values.UnsupportedError):
    def __init__(self) -> None:
        super().__init__("this operator, whose result's shape depends on its operands' values")


class Template:
    def __init__(self, call: wire.Define, device: torch.device, tensors: Tensors) -> None:
        def special(node: object) -> object:
            if isinstance(node, wire.Device):
                return values.HOST if node.side == "host" else device
            return _SLOT

        self.operator = find_operator(call.operator)
        # Of a call that cannot be replayed: whether its result is known to need no sorting.
        self.gives_one_new_tensor = False
        self.replay: Replayer = self._replay_any
        self._tensors = tensors
        # For each tensor of a replay's result: the operand that it is, or its shape and strides.
        self._expected: list[int | tuple[tuple[int, ...], tuple[int, ...]]] = []
        self._function = self.operator.function
        self._args = [values.decode(value, special) for value in call.args]
        self._kwargs = {name: values.decode(value, special) for name, value in call.kwargs.items()}
        # Where the operands go, if all go among the positional arguments: each gets one, or a slice of them.
        self._places = _places_of(self._args, self._kwargs)

    def bind(self, operands: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        if self._places is None:
            supply = iter(operands)
            return _fill(self._args, supply), {name: _fill(value, supply) for name, value in self._kwargs.items()}
        args = self._args.copy()
        for position, share in self._places:
            args[position] = operands[share]
        return args, self._kwargs

    def run(self, operands: list[Any]) -> Any:
        args, kwargs = self.bind(operands)
        return self._function(*args, **kwargs)

    def expect(self, nodes: list[Result]) -> None:
        self._expected = [
            node.operand if isinstance(node, wire.Same) else (node.layout.shape, node.layout.stride) for node in nodes
        ]
        if len(nodes) == 1 and isinstance(nodes[0], wire.Stored):
            self.replay = self._replay_and_speed_up

    def _operands(self, message: Any) -> list[Any]:
        tensors = self._tensors
        return [tensors[each] if type(each) is int else each for each in message[2:]]

    def _replay_any(self, message: Any) -> Any:
        operands, handle = self._operands(message), message[1]
        result = self.run(operands)
        for tensor, expected in zip(leaves(result), self._expected, strict=True):
            if type(expected) is int and tensor is operands[expected]:
                continue
            if (tensor.shape, tensor.stride()) != expected:
                raise ChangingShapeError
            self._tensors[handle] = tensor
            handle += 1
        return result

    def _replay_and_speed_up(self, message: Any) -> None:
        """Not at the first call, which may be the only one."""
        result, operands = self._replay_any(message), self._operands(message)
        if not isinstance(result, torch.Tensor):
            self.replay = self._replay_any
        elif self.operator.is_view and _data_of(result) == _data_of(operands[0]):
            self.replay = _view_replayer(self._tensors, result)
        else:
            self._function = quickest_function(self.operator.overload, *self.bind(operands), result)
            self.replay = self._replayer(operands, tuple(result.shape), result.stride())

    def _replayer(self, operands: list[Any], shape: tuple[int, ...], stride: tuple[int, ...]) -> Replayer:
        """For one new tensor. The usual forms of a call each get code with no loop in it."""
        tensors, rest = self._tensors, tuple(self._args[len(operands) :])
        function = functools.partial(self._function, **self._kwargs) if self._kwargs else self._function
        form, is_checked = None, not self.operator.is_predictable
        if self._places == [(position, position) for position in range(len(operands))]:
            form = "".join("f" if type(each) is float else "T" for each in operands)

        def replay(message: Any) -> None:
            if form == "TT":
                result = function(tensors[message[2]], tensors[message[3]], *rest)
            elif form == "TTT":
                result = function(tensors[message[2]], tensors[message[3]], tensors[message[4]], *rest)
            elif form == "T":
                result = function(tensors[message[2]], *rest)
            elif form == "Tf":
                result = function(tensors[message[2]], message[3], *rest)
            else:
                result = self.run(self._operands(message))
            if is_checked and (result.shape != shape or result.stride() != stride):
                raise ChangingShapeError
            tensors[message[1]] = result

        return replay


def leaves(result: Any) -> list[torch.Tensor]:
    if isinstance(result, torch.Tensor):
        return [result]
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in ((item,) if type(item) is torch.Tensor else leaves(item))]
    return []


def _view_replayer(tensors: Tensors, view: torch.Tensor) -> Replayer:
    shape, stride, offset = tuple(view.shape), view.stride(), view.storage_offset()

    def replay(message: Any) -> None:
        tensors[message[1]] = tensors[message[2]].as_strided(shape, stride, offset)

    return replay


def _data_of(tensor: torch.Tensor) -> object:
    """Tensors that agree in this differ only in their shape, strides and offset."""
    return internals.storage_id(tensor), tensor.dtype, tensor.is_conj(), tensor.is_neg()


def _places_of(args: list[Any], kwargs: dict[str, Any]) -> list[tuple[int, int | slice]] | None:
    places: list[tuple[int, int | slice]] = []
    used = 0
    for position, value in enumerate(args):
        if value is _SLOT:
            places.append((position, used))
            used += 1
        elif type(value) is list and value and all(item is _SLOT for item in value):
            places.append((position, slice(used, used + len(value))))
            used += len(value)
    slots = itertools.count()
    _fill([args, list(kwargs.values())], slots)
    return places if next(slots) == used else None


def _fill(value: Any, supply: Iterator[Any]) -> Any:
    if type(value) is list:
        return [_fill(item, supply) for item in value]
    return next(supply) if value is _SLOT else value
