"""Converts between torch's values and the wire's."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import torch

from harness.builtin import wire

HOST = torch.device("cpu")

_SMALLEST_STAGED_BYTES = 1 << 20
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


def nodes_in[Node](value: wire.Value, kind: type[Node]) -> list[Node]:
    if isinstance(value, wire.Items):
        return [node for item in value.items for node in nodes_in(item, kind)]
    return [value] if isinstance(value, kind) else []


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


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its memory holds its values and nothing else, in whatever order."""
    if tensor.is_conj() or tensor.is_neg():
        return False
    return tensor.is_contiguous() or tensor.permute(tensor.dim_order()).is_contiguous()


def packed(tensor: torch.Tensor, is_snapshot: bool = False) -> torch.Tensor:
    """A host tensor as a dense one. A snapshot lets its owner change it before it is sent."""
    _require_plain(tensor)
    require_within_limit(tensor)
    if is_dense(tensor) and not is_snapshot:
        return tensor
    copy = torch.empty_like(tensor)
    return copy.copy_(tensor.detach()) if tensor.numel() else copy


def require_within_limit(tensor: torch.Tensor) -> None:
    if tensor.nbytes > wire.MAX_TENSOR_BYTES:
        raise UnsupportedError(f"copying more than {wire.MAX_TENSOR_BYTES >> 30} GiB in one tensor")


def dense_layout(dense: torch.Tensor) -> wire.Layout:
    return wire.Layout(_NAMES[dense.dtype], tuple(dense.shape), dense.stride())


def host_bytes(count: int) -> torch.Tensor:
    return torch.empty(count, dtype=torch.uint8, device="cpu")


def allocate(layout: wire.Layout, get_bytes: Callable[[int], torch.Tensor] | None = None) -> torch.Tensor:
    """A dense host tensor, yet to be filled. `get_bytes` supplies the memory of a large one."""
    dtype = dtype_of(layout)
    count = math.prod(layout.shape) * dtype.itemsize
    if not 0 <= count <= wire.MAX_TENSOR_BYTES:
        raise wire.WireError(f"a tensor of shape {layout.shape} is over the limit of {wire.MAX_TENSOR_BYTES} bytes")
    # A reused buffer can be larger than asked for, so torch's own check would let strides reach an earlier copy.
    if len(layout.shape) != len(layout.stride) or min((0, *layout.shape, *layout.stride)) < 0:
        raise wire.WireError(f"{layout} is not a layout")
    last = sum((size - 1) * stride for size, stride in zip(layout.shape, layout.stride, strict=True))
    if count and (last + 1) * dtype.itemsize != count:
        raise wire.WireError(f"the strides {layout.stride} do not fit a dense tensor of shape {layout.shape}")
    if get_bytes is None or count < _SMALLEST_STAGED_BYTES:
        return torch.empty_strided(layout.shape, layout.stride, dtype=dtype, device=HOST)
    return torch.empty(0, dtype=dtype, device=HOST).set_(
        get_bytes(count).untyped_storage(), 0, layout.shape, layout.stride
    )


def memory_of(dense: torch.Tensor) -> memoryview:
    """Valid while the tensor is alive."""
    if not dense.nbytes:
        return memoryview(bytearray())
    array: Any = (ctypes.c_ubyte * dense.nbytes).from_address(dense.data_ptr())
    return memoryview(array).cast("B")


def _require_plain(tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        raise UnsupportedError(
            "sparse, quantized or nested tensors (TransformerEncoder has enable_nested_tensor=False)"
        )
