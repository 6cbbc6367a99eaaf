"""The tensor that a client holds: a handle and a layout, with no data."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable
from operator import attrgetter
from typing import Any, ClassVar

import msgspec
import torch

from harness.builtin import internals, values, wire

DEVICE_TYPE = "vgpu"

_TENSOR_DATA = internals.TENSOR_MEMBERS["data"]


class Handle(msgspec.Struct, gc=False):
    """Keeps one tensor alive on the server."""

    number: int
    blueprint: Blueprint
    free: Callable[[int], None]

    def __del__(self) -> None:
        self.free(self.number)

    def borrow(self) -> RemoteTensor:
        """Another object for the same tensor, which is valid only as long as this handle."""
        return self.blueprint.build(self.number, lambda _: None)


class Blueprint:
    """All that a tensor is but its data. There is one of each, so comparing two is comparing their addresses."""

    _made: ClassVar[weakref.WeakValueDictionary[tuple[wire.Layout, bool], Blueprint]] = weakref.WeakValueDictionary()

    @classmethod
    def of(cls, layout: wire.Layout, is_inference: bool) -> Blueprint:
        return cls._made.get((layout, is_inference)) or cls._made.setdefault(
            (layout, is_inference), cls(layout, is_inference)
        )

    def __init__(self, layout: wire.Layout, is_inference: bool) -> None:
        self.layout, self.is_inference = layout, is_inference
        self.shape, self.ndim = torch.Size(layout.shape), len(layout.shape)
        self.dtype, self.device = values.dtype_of(layout), torch.device(DEVICE_TYPE, 0)
        self.numel = math.prod(layout.shape)
        self.nbytes = self.numel * self.dtype.itemsize
        # Tensors that the program has let go of, whose handles are free.
        self.spares: list[RemoteTensor] = []
        self._is_lazy = layout.conj or layout.neg
        self._arguments = (
            *(RemoteTensor, layout.shape, layout.stride, layout.offset, None),
            *(self.dtype, torch.strided, self.device),
        )

    @functools.cached_property
    def is_plain(self) -> bool:
        """Real numbers in rows of two or more, one row after another."""
        strides = tuple(math.prod(self.shape[index + 1 :]) for index in range(self.ndim))
        has_rows = self.numel > 0 and self.shape[-1:] > (1,) and self.layout.stride == strides
        return has_rows and self.dtype.is_floating_point and not self._is_lazy

    def build(self, number: int, free: Callable[[int], None]) -> RemoteTensor:
        if self.is_inference is torch.is_inference_mode_enabled():
            tensor: RemoteTensor = internals.make_wrapper(*self._arguments)
        else:
            with internals.inference_mode(self.is_inference):
                tensor = internals.make_wrapper(*self._arguments)
        tensor._handle = Handle(number, self, free)
        if self._is_lazy:
            internals.set_conj(tensor, self.layout.conj)
            internals.set_neg(tensor, self.layout.neg)
        return tensor


def change_layout(tensor: RemoteTensor, layout: wire.Layout) -> None:
    """Follows an operator that changed it in place on the server."""
    handle = tensor._handle
    handle.blueprint = Blueprint.of(layout, handle.blueprint.is_inference)
    with internals.inference_mode(handle.blueprint.is_inference):
        _TENSOR_DATA.__set__(tensor, handle.borrow())


class RemoteTensor(torch.Tensor):
    """The device gives it its `__torch_function__`, `__torch_dispatch__` and `find_storage`."""

    find_storage: ClassVar[Callable[[Handle], list[int]]]
    _handle: Handle

    # Models ask for these all the time, and torch would answer by way of `__torch_function__`.
    shape: Any = property(attrgetter("_handle.blueprint.shape"))
    ndim: Any = property(attrgetter("_handle.blueprint.ndim"))
    dtype: Any = property(attrgetter("_handle.blueprint.dtype"))
    device: Any = property(attrgetter("_handle.blueprint.device"))
    layout: Any = torch.strided
    is_cpu = is_cuda = is_meta = is_nested = is_sparse = False

    def dim(self) -> int:
        return self._handle.blueprint.ndim

    def is_floating_point(self) -> bool:
        return self._handle.blueprint.dtype.is_floating_point

    def size(self, dim: Any = None) -> Any:
        blueprint = self._handle.blueprint
        if not internals.is_tracing():
            if dim is None:
                return blueprint.shape
            if type(dim) is int and -blueprint.ndim <= dim < blueprint.ndim:
                return blueprint.shape[dim]
        with internals.without_subclass_hooks():
            return super().size(dim)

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
