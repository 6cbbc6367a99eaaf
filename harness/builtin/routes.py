"""What becomes of an operator that torch's dispatcher hands to the device. Most go to the server as they are."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from harness.builtin import internals, values
from harness.builtin.client import Client, require_on_host
from harness.builtin.operators import Operator, find_operator
from harness.builtin.tensor import RemoteTensor

Route = Callable[[tuple[Any, ...], dict[str, Any]], Any]

# Autograd has done all that there is to do. torch.tensor() calls both.
_CHANGE_NOTHING = ("aten::lift_fresh", "aten::detach_")


def is_answered_locally(schema: Any) -> bool:
    """Of a composite operator: whether it only asks about a tensor or picks the copy to make, which needs no server."""
    returns_tensors = any("Tensor" in str(result.type) for result in schema.returns)
    return not returns_tensors or schema.name in ("aten::to", "aten::type_as", "aten::pin_memory")


class Routes:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._routes: dict[int, Route] = {}

    @internals.hidden_from_compiler
    def dispatch(self, overload: Any, types: Any = (), args: Any = (), kwargs: Any = None) -> Any:
        # By id, because an overload's own hash is a call into Python. Overloads are never freed.
        route = self._routes.get(id(overload))
        if route is None:
            route = self._routes[id(overload)] = self._route(overload)
        return route(args, kwargs or {})

    def _route(self, overload: Any) -> Route:
        if internals.is_composite(overload) and is_answered_locally(internals.schema_of(overload)):
            return functools.partial(internals.decompose, overload)
        operator = find_operator(overload.name())
        if operator.name in _CHANGE_NOTHING:
            return lambda args, kwargs: args[0]
        if operator.is_view and internals.is_composite(overload):
            return functools.partial(self._view, operator)
        if operator.name.startswith("aten::_foreach_"):
            return functools.partial(self._for_each, operator)
        special = {
            "aten::_local_scalar_dense": self._read,
            "aten::copy_": self._copy,
            "aten::_to_copy": self._move,
            "aten::linear": self._multiply,
            "aten::matmul": self._multiply,
        }
        return functools.partial(special.get(operator.name, self._client.run), operator)

    def _read(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._client.read_number(args[0])

    def _view(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """host.view_as(remote) must be a view of the host's tensor, and not of an upload."""
        if type(args[0]) is RemoteTensor:
            return self._client.run(operator, args, kwargs)
        return internals.decompose(operator.overload, args, kwargs)

    def _for_each(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """These kernels count their own writes for autograd, and have run on the server's tensors."""
        result = self._client.run(operator, args, kwargs)
        torch.autograd.graph.increment_version(operator.written(args, kwargs))
        return result

    def _multiply(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Natively a strided batch times a parameter is one matrix product. The server cannot tell a parameter."""
        batch, weight = args[:2]
        if batch.ndim < 3 or weight.ndim != 2 or batch.is_contiguous() or not _is_parameter(weight):
            return self._client.run(operator, args, kwargs)
        product = self._client.run(operator, (batch.flatten(0, -2), weight), {}).unflatten(0, batch.shape[:-1])
        return product if len(args) == 2 or args[2] is None else product.add_(args[2])

    def _move(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """To the host, torch's own kernel makes an empty tensor and copies into it. Pinning helps only a local card."""
        device = kwargs.get("device")
        if device is not None and device.type == "cpu":
            return internals.run_generic_kernel(operator.overload, args, kwargs | {"non_blocking": False})
        # Caches start as torch.tensor([]), for each layer, and there is nothing to upload.
        if device is not None and type(args[0]) is torch.Tensor and args[0].is_cpu and args[0].shape == (0,):
            options = {"dtype": kwargs.get("dtype") or args[0].dtype, "device": device}
            return self._client.run(find_operator("aten::empty_strided"), ((0,), args[0].stride()), options)
        return self._client.run(operator, args, kwargs)

    def _copy(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        target, source = args[:2]
        if type(target) is RemoteTensor:
            return self._client.run(operator, args, kwargs)
        require_on_host(target)
        if target.shape != source.shape or not values.is_dense(target):
            return target.copy_(source.resolve_conj().resolve_neg().cpu())
        self._client.download(source, target)
        return target


def _is_parameter(tensor: torch.Tensor) -> bool:
    return tensor.requires_grad and not tensor.is_inference()
