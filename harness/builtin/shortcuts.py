"""Catches calls above torch's dispatcher, which takes longer than all the rest of a call.

A function's first calls with given layouts and constants go through the dispatcher, and the operators that it sends
are recorded. Later calls send those same operators at once. What cannot be repeated so takes the dispatcher every time.
"""

from collections.abc import Callable
from types import BuiltinFunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType
from typing import Any

import torch
from torch import is_grad_enabled

from harness.builtin import internals
from harness.builtin.client import Client
from harness.builtin.codegen import MISS, Shortcut, ShortcutWriter
from harness.builtin.keys import CONSTANTS, scan
from harness.builtin.recording import recipe_from, state_of
from harness.builtin.tensor import Blueprint, RemoteTensor

Function = Callable[..., Any]
# A function's latest shortcuts, by the blueprint of the first tensor. Trying them is quicker than making a key.
Recent = dict[Blueprint, list[Shortcut]]

_MAX_SHORTCUTS = 50_000
_MAX_RECENT = 6
# Writing code for a longer call, such as one that joins hundreds of tensors, takes longer than it saves.
_MAX_KEY_LENGTH = 100
# Recording waits for a second call, or shapes that never come again would pay for it every time.
_SEEN_ONCE = ()
# Nothing but their operators has an effect. Another library's function may do anything.
_WRITTEN_IN_C = (BuiltinFunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType)
_PURE_MODULES = ("torch.nn.functional", "torch.functional", torch.Tensor.split.__module__)
# They call no operator.
_PLAIN_METHODS = ("stride", "numel", "element_size", "storage_offset", "is_contiguous", "is_complex", "is_inference")
_PLAIN_PROPERTIES = ("requires_grad", "grad")
# Arguments that bring no other `__torch_function__` with them.
_WITHOUT_HOOKS = frozenset({*CONSTANTS, bool, float, RemoteTensor, torch.Tensor})


class Shortcuts:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._writer = ShortcutWriter(client)
        self._recent: dict[Function, Recent] = {}

    def install(self) -> None:
        """torch's own way to `__torch_function__` is a third of a call, so methods come here directly."""
        RemoteTensor.__torch_function__ = self.call  # type: ignore[method-assign]
        for name, member in internals.TENSOR_MEMBERS.items():
            if name in _PLAIN_PROPERTIES:
                setattr(RemoteTensor, name, _unhooked_property(member))
            elif name in _PLAIN_METHODS:
                setattr(RemoteTensor, name, _unhooked(member))
            # This leaves out __getitem__, with which torch.tensor() would take a scalar for a sequence.
            elif isinstance(member, MethodDescriptorType) and getattr(RemoteTensor, name) is member:
                setattr(RemoteTensor, name, self._method(member))
        for name, convert in {"item": lambda number: number, "__bool__": bool}.items():
            setattr(RemoteTensor, name, self._reader(getattr(RemoteTensor, name), convert))
        internals.replace_hook_caller(self._hook_caller)
        # These layers would take another path, with other kernels, for a tensor that has a hook.
        has_hooks = torch.overrides.has_torch_function
        internals.replace_hook_test(
            lambda tensors: has_hooks([None if type(each) is RemoteTensor else each for each in tensors])
        )

    def allow(self, function: Function) -> None:
        """Lets `call` record a function, of which nothing but its operators may have an effect."""
        self._client.caches.append(self._recent.setdefault(function, {}))

    @internals.hidden_from_compiler
    def call(self, function: Function, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        recent = self._recent.get(function)
        if recent and args and not is_grad_enabled():
            first = args[0]
            if type(first) is not RemoteTensor and type(first) in (tuple, list) and first:
                first = first[0]
            if type(first) is RemoteTensor:
                with self._client.lock:
                    for shortcut in recent.get(first._handle.blueprint, ()):
                        if (result := shortcut(args, kwargs)) is not MISS:
                            return result
        if len(types) > 1 and (others := tuple(each for each in types if each not in (RemoteTensor, torch.Tensor))):
            return others[0].__torch_function__(function, others, args, kwargs or {})
        return self._call_slowly(function, args, kwargs or {})

    def _method(self, function: Function) -> Function:
        has_mode, hooks_are_on = internals.has_function_mode, internals.subclass_hooks_are_on
        lock, recent = self._client.lock, self._recent_of(function)
        if recent is None:
            return function

        @internals.hidden_from_compiler
        def method(*args: Any, **kwargs: Any) -> Any:
            if has_mode() or not hooks_are_on():
                return function(*args, **kwargs)
            if not is_grad_enabled():
                with lock:
                    for shortcut in recent.get(args[0]._handle.blueprint, ()):
                        if (result := shortcut(args, kwargs)) is not MISS:
                            return result
            if kwargs or not _WITHOUT_HOOKS.issuperset(map(type, args)):
                return function(*args, **kwargs)
            return self._call_slowly(function, args, kwargs)

        return method

    def _reader(self, method: Function, convert: Function) -> Function:
        """For a method that only reads a tensor's one number, which takes the dispatcher up to three operators."""
        read = self._client.read_number

        @internals.hidden_from_compiler
        def reader(tensor: RemoteTensor) -> Any:
            if tensor._handle.blueprint.numel != 1 or internals.has_function_mode() or internals.is_watched():
                return method(tensor)
            return convert(read(tensor))

        return reader

    def _hook_caller(self, original: Function) -> Function:
        """torch's own sorts the arguments' types in Python, which takes longer than a shortcut."""
        call, has_mode, types = self.call, internals.has_function_mode, (RemoteTensor,)

        @internals.hidden_from_compiler
        def caller(function: Function, relevant: Any, /, *args: Any, **kwargs: Any) -> Any:
            if type(relevant) is tuple and _WITHOUT_HOOKS.issuperset(map(type, relevant)) and not has_mode():
                return call(function, types, args, kwargs)
            return original(function, relevant, *args, **kwargs)

        return caller

    def _recent_of(self, function: Function) -> Recent | None:
        if function not in self._recent:
            # Another library may pass a new function every time, so those are not kept.
            if not _is_worth_recording(function):
                return None
            self.allow(function)
        return self._recent[function]

    def _call_slowly(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with internals.without_subclass_hooks():
            if is_grad_enabled() or (recent := self._recent_of(function)) is None or internals.is_watched():
                return function(*args, **kwargs)
            key: list[Any] = [function, torch.is_inference_mode_enabled()]
            tensors: list[Any] = []
            scan(args, key, tensors)
            if kwargs:
                key += kwargs
                scan(kwargs.values(), key, tensors)
            handles = [each._handle.number for each in tensors if type(each) is RemoteTensor]
            if len(handles) < len(tensors) or len(key) > _MAX_KEY_LENGTH:
                return function(*args, **kwargs)
            if len(set(handles)) < len(handles):
                key.append(tuple(map(handles.index, handles)))
            client = self._client
            with client.lock:
                shortcut = client.learned.get(known := tuple(key))
                if shortcut and (result := shortcut(args, kwargs)) is not MISS:
                    if tensors and shortcut not in (chain := recent.get(blueprint := tensors[0]._handle.blueprint, [])):
                        recent[blueprint] = [shortcut, *chain[: _MAX_RECENT - 1]]
                    return result
                if shortcut is None:
                    if len(client.learned) >= _MAX_SHORTCUTS:
                        client.forget_shortcuts()
                    client.learned[known] = _SEEN_ONCE
            if shortcut is _SEEN_ONCE:
                return self._learn(known, function, args, kwargs, tensors)
            return function(*args, **kwargs)

    def _learn(
        self, key: object, function: Function, args: Any, kwargs: dict[str, Any], tensors: list[RemoteTensor]
    ) -> Any:
        client, before = self._client, state_of(tensors)
        learned = client.learned
        result, recording = client.record(function, args, kwargs)
        if learned is client.learned:
            recipe = recipe_from(function.__name__, recording, tensors, before, result)
            learned[key] = self._writer.write(recipe, args, kwargs) if recipe else False
        return result


def _is_worth_recording(function: Function) -> bool:
    if isinstance(function, _WRITTEN_IN_C):
        # An optimiser gives _foreach_ functions new numbers in every step, and the is_ ones return no tensor.
        return not function.__name__.startswith(("_foreach_", "is_"))
    return getattr(function, "__module__", None) in _PURE_MODULES


def _unhooked(function: Function) -> Function:
    without_hooks = internals.without_subclass_hooks

    @internals.hidden_from_compiler
    def unhooked(*args: Any, **kwargs: Any) -> Any:
        with without_hooks():
            return function(*args, **kwargs)

    return unhooked


def _unhooked_property(member: Any) -> property:
    return property(_unhooked(member.__get__), _unhooked(member.__set__), member.__delete__)
