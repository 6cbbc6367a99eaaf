"""Catches calls above torch's dispatcher, which takes longer than all the rest of a call.

A function's first calls with given layouts and constants go through the dispatcher, and the operators that it sends
are recorded. Later calls send those same operators at once. What cannot be repeated so takes the dispatcher every time.
"""

import threading
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, EllipsisType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType
from typing import Any

import torch

from harness.builtin import internals
from harness.builtin.client import CLOSE, FALSE, FLOAT, TRUE, Client, Sent
from harness.builtin.recording import Shortcut, requires_grad, shortcut_from, state_of
from harness.builtin.tensor import RemoteTensor

Function = Callable[..., Any]

_MAX_SHORTCUTS = 50_000
# Recording waits for a second call, or shapes that never come again would pay for it every time.
_SEEN_ONCE = ()
_CONSTANTS = {str, torch.Size, torch.dtype, torch.device, torch.memory_format, torch.layout, EllipsisType}
# Nothing but their operators has an effect. Another library's function may do anything.
_WRITTEN_IN_C = (BuiltinFunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType)
_PURE_MODULES = ("torch.nn.functional", "torch.functional", torch.Tensor.split.__module__)
# They call no operator.
_PLAIN_METHODS = (
    *("size", "dim", "stride", "numel", "element_size", "storage_offset"),
    *("is_contiguous", "is_floating_point", "is_complex", "is_inference"),
)
_PLAIN_PROPERTIES = ("requires_grad", "grad", "layout", "is_cuda", "is_cpu", "is_meta", "is_nested", "is_sparse")


class _UnknownArgumentError(Exception):
    pass


class Shortcuts:
    def __init__(self, client: Client) -> None:
        self._client = client

    def install(self) -> None:
        """torch's own way to `__torch_function__` is a third of a call, so methods come here directly."""
        RemoteTensor.__torch_function__ = self.call  # type: ignore[method-assign]
        for name, member in internals.TENSOR_MEMBERS.items():
            if name in _PLAIN_PROPERTIES:
                setattr(RemoteTensor, name, property(_unhooked(member.__get__), member.__set__, member.__delete__))
            elif name in _PLAIN_METHODS:
                setattr(RemoteTensor, name, _unhooked(member))
            # This leaves out __getitem__, with which torch.tensor() would take a scalar for a sequence.
            elif isinstance(member, MethodDescriptorType) and getattr(RemoteTensor, name) is member:
                setattr(RemoteTensor, name, self._method(member))
        # These layers would take another path, with other kernels, for a tensor that has a hook.
        has_hooks = torch.overrides.has_torch_function
        internals.replace_hook_test(
            lambda tensors: has_hooks([None if type(each) is RemoteTensor else each for each in tensors])
        )

    @internals.hidden_from_compiler
    def call(self, function: Function, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        """`types` is None for a method that has come here directly."""
        if internals.is_dispatcher_needed():
            return _pass_on(function, types, args, kwargs or {})
        key: list[Any] = [function, torch.is_inference_mode_enabled()]
        tensors: list[RemoteTensor] = []
        handles: list[Any] = []
        try:
            _scan(args, key, tensors, handles)
            if kwargs:
                key += kwargs
                _scan(kwargs.values(), key, tensors, handles)
        except _UnknownArgumentError:
            return _pass_on(function, types, args, kwargs or {})
        # A recording cannot tell which of its two places a tensor was taken from.
        if len(handles) > 1 and len(set(handles)) < len(handles):
            key.append(tuple(map(handles.index, handles)))
        client = self._client
        with client.lock:
            shortcut = client.learned.get(known := tuple(key))
            if shortcut:
                run, read_switches, switches, gradients = shortcut
                if read_switches() == switches and (gradients is None or gradients == requires_grad(tensors)):
                    return run(tensors, handles)
            elif shortcut is None:
                if len(client.learned) >= _MAX_SHORTCUTS:
                    client.learned.clear()
                client.learned[known] = _SEEN_ONCE
        with internals.without_subclass_hooks():
            if shortcut is _SEEN_ONCE and _is_worth_recording(function):
                return self._learn(known, function, args, kwargs or {}, tensors)
            return function(*args, **kwargs or {})

    def _learn(
        self, key: object, function: Function, args: Any, kwargs: dict[str, Any], tensors: list[RemoteTensor]
    ) -> Any:
        client, thread, before = self._client, threading.get_ident(), state_of(tensors)
        learned, recording = client.learned, list[Sent | None]()
        client.recordings[thread] = recording
        try:
            result = function(*args, **kwargs)
        finally:
            client.recordings.pop(thread, None)
        if learned is client.learned:
            shortcut: Shortcut | None = shortcut_from(client, function.__name__, recording, tensors, before, result)
            learned[key] = shortcut or False
        return result

    def _method(self, function: Function) -> Function:
        call, has_mode, hooks_are_on = self.call, internals.has_function_mode, internals.subclass_hooks_are_on

        @internals.hidden_from_compiler
        def method(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs) if has_mode() or not hooks_are_on() else call(function, None, args, kwargs)

        return method


def _scan(arguments: Iterable[Any], key: list[Any], tensors: list[RemoteTensor], handles: list[Any]) -> None:
    for value in arguments:
        kind = type(value)
        if kind is RemoteTensor:
            handle = value._handle
            key.append(handle.blueprint)
            tensors.append(value)
            handles.append(handle.number)
        elif kind is int or value is None or kind in _CONSTANTS:
            key.append(value)
        elif kind is bool:
            key.append(TRUE if value else FALSE)
        elif kind is float:
            key += (FLOAT, value or repr(value))  # 0.0 == -0.0
        elif kind is tuple or kind is list or kind is slice:
            key.append(kind)
            _scan((value.start, value.stop, value.step) if kind is slice else value, key, tensors, handles)
            key.append(CLOSE)
        else:
            raise _UnknownArgumentError


def _pass_on(function: Function, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if types is None:
        return function(*args, **kwargs)
    if len(types) > 1 and (others := tuple(each for each in types if each not in (RemoteTensor, torch.Tensor))):
        return others[0].__torch_function__(function, others, args, kwargs)
    with internals.without_subclass_hooks():
        return function(*args, **kwargs)


def _is_worth_recording(function: Function) -> bool:
    if isinstance(function, _WRITTEN_IN_C):
        # An optimiser gives these new numbers in every step, and recording their long lists would be in vain.
        return not function.__name__.startswith("_foreach_")
    return getattr(function, "__module__", None) in _PURE_MODULES


def _unhooked(function: Function) -> Function:
    without_hooks = internals.without_subclass_hooks

    @internals.hidden_from_compiler
    def unhooked(*args: Any, **kwargs: Any) -> Any:
        with without_hooks():
            return function(*args, **kwargs)

    return unhooked
