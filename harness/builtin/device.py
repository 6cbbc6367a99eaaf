"""Importing this module adds the torch device `vgpu`.

Its tensors live in the server at HARNESS_VGPU_SERVER (host:port, with HARNESS_VGPU_TOKEN) or, without a server, on
HARNESS_VGPU_DEVICE inside this process.
"""

import functools
import os
from collections.abc import Iterable
from typing import Any

import torch

from harness.builtin import internals
from harness.builtin.client import Client
from harness.builtin.gradients import Gradients
from harness.builtin.lists import with_repeats
from harness.builtin.operators import find_operator
from harness.builtin.routes import Routes, is_answered_locally
from harness.builtin.session import Session
from harness.builtin.shortcuts import Shortcuts
from harness.builtin.tensor import DEVICE_TYPE, RemoteTensor
from harness.builtin.transport import InProcess, OverTcp, Transport
from harness.builtin.values import UnsupportedError


class _Backend:
    """What torch expects of `torch.vgpu`."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(UnsupportedError(f"torch.{DEVICE_TYPE}.{name}"))

    def is_available(self) -> bool:
        return True

    def is_initialized(self) -> bool:
        return True

    def _is_in_bad_fork(self) -> bool:
        return False

    def device_count(self) -> int:
        return 1

    def current_device(self) -> int:
        return 0

    def get_amp_supported_dtype(self) -> "_NoAutocast":
        return _NoAutocast()

    def manual_seed_all(self, seed: int) -> None:
        client.seed(seed)

    def synchronize(self, device: object = None) -> None:
        client.synchronize()

    def empty_cache(self) -> None:
        client.synchronize(empty_cache=True)


class _NoAutocast:
    """torch looks a dtype up here only to switch autocast on. Given an empty list it would go on in full precision."""

    def __contains__(self, dtype: object) -> bool:
        raise UnsupportedError("autocast; cast the model instead")


def _transport() -> Transport:
    if address := os.environ.get("HARNESS_VGPU_SERVER"):
        return OverTcp(address, os.environ["HARNESS_VGPU_TOKEN"])
    return InProcess(torch.device(os.environ["HARNESS_VGPU_DEVICE"]))


def _send(overload: Any, /, *args: Any, **kwargs: Any) -> Any:
    return routes.dispatch(overload, (), args, kwargs)


def _send_named(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return routes.dispatch(find_operator(name).overload, (), args, kwargs)


def _send_whole_unless_differentiated(name: str, /, *args: Any, **kwargs: Any) -> Any:
    overload = find_operator(name).overload
    # Sent whole, it would copy a conjugate, where natively a product inside it only passes a flag to its kernel.
    if _has_conjugate(args):
        return internals.decompose(overload, args, kwargs)
    if (torch.is_grad_enabled() and _requires_grad((*args, *kwargs.values()))) or internals.has_forward_gradients():
        has_node = name in _nodes and not (internals.is_watched() or internals.has_saving_hooks())
        result = _nodes[name](*args, **kwargs) if has_node else None
        return internals.decompose(overload, args, kwargs) if result is None else result
    return routes.dispatch(overload, (), args, kwargs)


def _has_conjugate(arguments: Iterable[Any]) -> bool:
    for value in arguments:
        if type(value) is RemoteTensor and value._handle.blueprint.layout.conj:
            return True
        if type(value) is list and _has_conjugate(value):
            return True
    return False


def _requires_grad(arguments: Iterable[Any]) -> bool:
    for value in arguments:
        if _requires_grad(value) if type(value) is list else getattr(value, "requires_grad", False):
            return True
    return False


def _register_kernels() -> list[torch.library.Library]:
    fallbacks = torch.library.Library("_", "IMPL")
    fallbacks.fallback(_send, "PrivateUse1")

    aten = torch.library.Library("aten", "IMPL")
    composites = dict(internals.aten_schemas("CompositeImplicitAutograd"))
    # Factories have no tensor argument to bring them to RemoteTensor.
    for name, _ in internals.aten_schemas("BackendSelect"):
        if name not in composites:
            aten.impl(name, functools.partial(_send_named, name), "PrivateUse1")
    # torch.tensor([a, b]) reads a and b with Python's dispatch switched off, which a fallback does not survive.
    aten.impl("_local_scalar_dense", functools.partial(_send_named, "aten::_local_scalar_dense"), "PrivateUse1")
    # Outside inference mode autograd takes composite operators apart, into other kernels than the server's device
    # would choose: attention, for one, becomes plain matrix products.
    for name, schema in composites.items():
        aliases = any(argument.alias_info for argument in schema.arguments)
        if not (aliases or is_answered_locally(schema)):
            aten.impl(name, functools.partial(_send_whole_unless_differentiated, name), "AutogradPrivateUse1")
    # Pinning helps only a local card, and torch would ask this device for an allocator.
    aten.impl("_pin_memory", lambda tensor, device=None: tensor.clone(), "CPU")
    return [fallbacks, aten]


client = Client(Session(_transport()))
routes = Routes(client)
RemoteTensor.__torch_dispatch__ = routes.dispatch
RemoteTensor.find_storage = client.find_storage
_shortcuts = Shortcuts(client)
_shortcuts.install()
_nodes = Gradients(client, _shortcuts).nodes
internals.replace_list_writers(functools.partial(with_repeats, client=client))
internals.add_python_device(DEVICE_TYPE, _Backend())
# Otherwise Module.to() makes a new parameter for each use of a shared one, and unties them.
torch.__future__.set_swap_module_params_on_conversion(True)
# Kernels stay registered only while their library is alive.
_libraries = _register_kernels()
