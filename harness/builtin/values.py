"""Converts between torch's values and the wire's."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import torch

from harness.builtin import wire

Fill = Callable[[memoryview], None]

_CONSTANT_TYPES = (torch.dtype, torch.layout, torch.memory_format)
_CONSTANTS = {name: value for name, value in vars(torch).items() if type(value) in _CONSTANT_TYPES}
_NAMES = {value: name for name, value in _CONSTANTS.items()}


class UnsupportedError(NotImplementedError):
    def __init__(self, what: str) -> None:
        super().__init__(f"the built-in remote GPU does not support {what}")


def encode(value: object, special: Callable[[Any], wire.Value]) -> wire.Value:
    """`special` encodes tensors, floats and devices, which each side treats in its own way."""
    if isinstance(value, torch.Tensor | float | torch.device):
        return special(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, list | tuple):
        return wire.Items([encode(item, special) for item in value])
    if isinstance(value, complex):
        return wire.Complex(value.real, value.imag)
    if isinstance(value, _CONSTANT_TYPES):
        return wire.Named(_NAMES[value])
    raise UnsupportedError(f"values of type {type(value).__name__}")


def decode(value: wire.Value, special: Callable[[Any], Any]) -> Any:
    """`special` decodes the nodes that stand for tensors and devices."""
    if isinstance(value, wire.Items):
        return [decode(item, special) for item in value.items]
    if isinstance(value, wire.Complex):
        return complex(value.real, value.imag)
    if isinstance(value, wire.Named):
        return _CONSTANTS[value.name]
    if value is None or isinstance(value, int | float | str):
        return value
    return special(value)


def dtype_of(layout: wire.Layout) -> torch.dtype:
    dtype = _CONSTANTS.get(layout.dtype)
    if not isinstance(dtype, torch.dtype):
        raise wire.WireError(f"{layout.dtype!r} is not a dtype")
    return dtype


def layout_of(tensor: torch.Tensor) -> wire.Layout:
    _require_plain(tensor)
    return wire.Layout(
        _NAMES[tensor.dtype],
        tuple(tensor.shape),
        tensor.stride(),
        int(tensor.storage_offset()),
        tensor.is_conj(),
        tensor.is_neg(),
    )


def pack(tensor: torch.Tensor) -> tuple[wire.Layout, memoryview]:
    """A snapshot of a host tensor, so that its owner may change it before it is sent."""
    _require_plain(tensor)
    if tensor.nbytes > wire.MAX_TENSOR_BYTES:
        raise UnsupportedError(f"copying more than {wire.MAX_TENSOR_BYTES >> 30} GiB in one tensor")
    dense = torch.empty_like(tensor).copy_(tensor.detach())
    return layout_of(dense), _memory(dense)


def unpack(layout: wire.Layout, fill: Fill) -> torch.Tensor:
    dtype, count = dtype_of(layout), math.prod(layout.shape)
    if not 0 <= count * dtype.itemsize <= wire.MAX_TENSOR_BYTES:
        raise wire.WireError(f"a tensor of shape {layout.shape} is over the limit of {wire.MAX_TENSOR_BYTES} bytes")
    flat = torch.empty(count, dtype=dtype, device="cpu")
    fill(_memory(flat))
    # as_strided refuses strides that reach outside the bytes received.
    return flat.as_strided_(layout.shape, layout.stride)


def _memory(dense: torch.Tensor) -> memoryview:
    array: Any = (ctypes.c_ubyte * dense.nbytes).from_address(dense.data_ptr())
    array.owner = dense
    return memoryview(array).cast("B")


def _require_plain(tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        raise UnsupportedError(
            "sparse, quantized or nested tensors (TransformerEncoder has enable_nested_tensor=False)"
        )
