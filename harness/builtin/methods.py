"""Tensor methods that go straight to the client. torch's dispatcher would take as long as the rest of the call."""

from collections.abc import Callable
from typing import Any

import torch

from harness.builtin.client import Client
from harness.builtin.operators import Operator, find_operator
from harness.builtin.tensor import RemoteTensor

Method = Callable[..., Any]

_ARITHMETIC = {
    "__add__": "add.Tensor",
    "__radd__": "add.Tensor",
    "__sub__": "sub.Tensor",
    "__mul__": "mul.Tensor",
    "__rmul__": "mul.Tensor",
    "__truediv__": "div.Tensor",
}
_TAKE_SIZES = {"view": "view", "reshape": "reshape", "expand": "expand", "permute": "permute"}
_TAKE_DIMENSIONS = {"transpose": ("transpose.int", 2), "unsqueeze": ("unsqueeze", 1)}
_OPERAND_TYPES, _SEQUENCES, _INTEGERS = (RemoteTensor, float, int), (tuple, list), {int}

_in_inference_mode, _is_tracing = torch.is_inference_mode_enabled, torch._C._is_tracing
_has_function_mode, _dispatch_modes = torch._C._is_torch_function_mode_enabled, torch._C._len_torch_dispatch_stack


def add_direct_methods(client: Client) -> None:
    for name, overload in _ARITHMETIC.items():
        setattr(RemoteTensor, name, _arithmetic(client, find_operator(f"aten::{overload}"), name))
    for name, overload in _TAKE_SIZES.items():
        setattr(RemoteTensor, name, _taking_sizes(client, find_operator(f"aten::{overload}"), name))
    for name, (overload, count) in _TAKE_DIMENSIONS.items():
        setattr(RemoteTensor, name, _taking_dimensions(client, find_operator(f"aten::{overload}"), name, count))
    RemoteTensor.to = _to  # type: ignore[method-assign, assignment]


def _is_unwatched() -> bool:
    """No mode, tracer or autograd has to see the call, unless it makes a view of a normal tensor."""
    return _in_inference_mode() and not (_has_function_mode() or _dispatch_modes() or _is_tracing())


def _arithmetic(client: Client, operator: Operator, name: str) -> Method:
    dispatched = getattr(torch.Tensor, name)

    def method(self: RemoteTensor, other: Any) -> Any:
        if type(other) in _OPERAND_TYPES and _is_unwatched():
            return client.run(operator, (self, other))
        return dispatched(self, other)

    return method


def _taking_sizes(client: Client, operator: Operator, name: str) -> Method:
    dispatched = getattr(torch.Tensor, name)

    def method(self: RemoteTensor, *args: Any, **kwargs: Any) -> Any:
        sizes = args[0] if len(args) == 1 and isinstance(args[0], _SEQUENCES) else args
        if {*map(type, sizes)} == _INTEGERS and not kwargs and _is_unwatched() and self.is_inference():
            return client.run_view(operator, self, (tuple(sizes),))
        return dispatched(self, *args, **kwargs)

    return method


def _taking_dimensions(client: Client, operator: Operator, name: str, count: int) -> Method:
    dispatched = getattr(torch.Tensor, name)

    def method(self: RemoteTensor, *args: Any, **kwargs: Any) -> Any:
        if (
            len(args) == count
            and {*map(type, args)} == _INTEGERS
            and not kwargs
            and _is_unwatched()
            and self.is_inference()
        ):
            return client.run_view(operator, self, args)
        return dispatched(self, *args, **kwargs)

    return method


def _to(self: RemoteTensor, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and _is_unwatched() and args[0] is self.dtype:
        return self
    return torch.Tensor.to(self, *args, **kwargs)
