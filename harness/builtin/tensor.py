"""The tensor that a client holds: a handle and a layout, with no data."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import msgspec
import torch

from harness.builtin import values, wire

DEVICE_TYPE = "vgpu"

_TENSOR_DATA: Any = vars(torch._C.TensorBase)["data"]
_make_wrapper: Any = torch.Tensor._make_wrapper_subclass


class Handle(msgspec.Struct, gc=False):
    """Keeps one tensor alive on the server."""

    number: int
    layout_key: str
    free: Callable[[int], None]

    def __del__(self) -> None:
        self.free(self.number)


class Blueprint:
    """A layout, made ready for building many tensors from."""

    def __init__(self, layout: wire.Layout) -> None:
        self.key = repr(layout)
        self._layout = layout
        self._is_lazy = layout.conj or layout.neg
        self._arguments = (
            *(RemoteTensor, layout.shape, layout.stride, layout.offset, None),
            *(values.dtype_of(layout), torch.strided, torch.device(DEVICE_TYPE, 0)),
        )

    def build(self, handle: Handle) -> RemoteTensor:
        tensor: RemoteTensor = _make_wrapper(*self._arguments)
        tensor._handle = handle
        if self._is_lazy:
            torch._C._set_conj(tensor, self._layout.conj)
            torch._C._set_neg(tensor, self._layout.neg)
        return tensor

    def reshape(self, tensor: RemoteTensor) -> None:
        """Follows an operator that changed the layout in place on the server."""
        with torch._C._InferenceMode(tensor.is_inference()):
            _TENSOR_DATA.__set__(tensor, self.build(tensor._handle))
        tensor._handle.layout_key = self.key


blueprint_of = functools.lru_cache(maxsize=4096)(Blueprint)


class RemoteTensor(torch.Tensor):
    """The device gives it its `__torch_dispatch__` and `find_storage`, which are the client's."""

    find_storage: ClassVar[Callable[[Handle], list[int]]]
    _handle: Handle

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    # These reach for a tensor's memory without going through an operator.

    @property
    def data(self) -> torch.Tensor:
        alias: torch.Tensor = _TENSOR_DATA.__get__(self)
        return alias

    @data.setter
    def data(self, source: torch.Tensor) -> None:
        if not isinstance(source, RemoteTensor):
            raise values.UnsupportedError("moving a tensor to another device by assigning to .data; use .to()")
        alias: Any = source.detach()
        _TENSOR_DATA.__set__(self, alias)
        self._handle = alias._handle

    def tolist(self) -> Any:
        return self.cpu().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        if not force:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy. Use Tensor.cpu() first.")
        return self.cpu().numpy(force=True)

    def data_ptr(self) -> int:
        raise values.UnsupportedError("raw pointers: the tensor's memory is in the server")

    def untyped_storage(self) -> torch.UntypedStorage:
        raise values.UnsupportedError("storages: the tensor's memory is in the server")

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        raise values.UnsupportedError("DLPack: the tensor's memory is in the server")

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise values.UnsupportedError("pickling its tensors; call .cpu() first")

    def __deepcopy__(self, memo: dict[Any, Any]) -> torch.Tensor:
        """As natively, the whole storage is copied once, so that views of it stay views."""
        source: Any = self.detach().resolve_conj().resolve_neg()
        storage, size = RemoteTensor.find_storage(source._handle)
        if (DEVICE_TYPE, storage) not in memo:
            whole = source.as_strided((size // source.itemsize,), (1,), 0)
            # The source is kept, or another storage could take its identity.
            memo[DEVICE_TYPE, storage] = (source, whole.clone())
        data = memo[DEVICE_TYPE, storage][1].view(self.dtype)
        copy: torch.Tensor = data.as_strided(source.shape, source.stride(), source.storage_offset()).detach()
        vars(copy).update(vars(self) | vars(copy))
        copy.grad = None if self.grad is None else self.grad.clone()
        return copy.requires_grad_(self.requires_grad)

    def __format__(self, format_spec: str) -> str:
        return format(self.item(), format_spec) if self.dim() == 0 else object.__format__(self, format_spec)

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"{repr(self.detach().cpu())[:-1]}, device='{self.device}')"
