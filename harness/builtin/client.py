"""Sends operators to the server.

The first call with a given signature (operator, layouts and constants) waits, and learns the layout of its result.
Later ones are sent without waiting, and the server checks each result against what was learned.
"""

import functools
import threading
from collections.abc import Callable, Iterable
from typing import Any

import torch

from harness.builtin import values, wire
from harness.builtin.operators import SWITCH_READERS, Operator, find_operator
from harness.builtin.outcomes import Outcome
from harness.builtin.session import Session
from harness.builtin.tensor import DEVICE_TYPE, Handle, RemoteTensor
from harness.worker.switches import read_settings

MAX_SIGNATURES = 50_000

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# Marks in a signature's key. Python holds True == 1 == 1.0, and an operator does not.
_OPEN, _CLOSE, _FLOAT, _TRUE, _FALSE = (object() for _ in range(5))
_NO_KEYWORDS: dict[str, Any] = {}

Route = Callable[[tuple[Any, ...], dict[str, Any]], Any]


def decompose(overload: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return overload._op_dk(_COMPOSITE, *args, **kwargs)


def is_answered_locally(schema: Any) -> bool:
    """Of a composite operator: whether it only asks about a tensor or picks the copy to make, which needs no server."""
    returns_tensors = any("Tensor" in str(result.type) for result in schema.returns)
    return not returns_tensors or schema.name in ("aten::to", "aten::type_as", "aten::pin_memory")


class _Signature:
    def __init__(self, call: wire.Call) -> None:
        self.call = call
        self.number = call.signature
        # Known once the server has said that the call can be replayed.
        self.outcome: Outcome | None = None


class Client:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._lock = threading.RLock()
        self._routes: dict[int, Route] = {}
        self._signatures: dict[tuple[Any, ...], _Signature] = {}
        # What each way of reading the switches gave when the server was last configured.
        self._configured: dict[Callable[[], object], object] = {}

    def dispatch(self, overload: Any, types: Any = (), args: Any = (), kwargs: Any = None) -> Any:
        # By id, because an overload's own hash is a call into Python. Overloads are never freed.
        route = self._routes.get(id(overload))
        if route is None:
            route = self._routes[id(overload)] = self._route(overload)
        return route(args, kwargs or {})

    def seed(self, seed: int) -> None:
        self.session.enqueue(wire.Seed(seed))

    def synchronize(self, empty_cache: bool = False) -> None:
        with self._lock:
            self.session.ask(wire.Sync(empty_cache))

    def find_storage(self, handle: Handle) -> Any:
        with self._lock:
            reply, _ = self.session.ask(wire.FindStorage(handle.number))
        return values.decode(reply.result, lambda node: node)

    def _route(self, overload: Any) -> Route:
        if overload.has_kernel_for_dispatch_key(_COMPOSITE) and is_answered_locally(overload._schema):
            return functools.partial(decompose, overload)
        operator = find_operator(overload.name())
        if operator.is_view and overload.has_kernel_for_dispatch_key(_COMPOSITE):
            return functools.partial(self._view, operator)
        if operator.name.startswith("aten::_foreach_"):
            return functools.partial(self._for_each, operator)
        special = {"aten::copy_": self._copy, "aten::linear": self._multiply, "aten::matmul": self._multiply}
        return functools.partial(special.get(operator.name, self.run), operator)

    def _view(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """host.view_as(remote) must be a view of the host's tensor, and not of an upload."""
        if type(args[0]) is RemoteTensor:
            return self.run(operator, args, kwargs)
        return decompose(operator.overload, args, kwargs)

    def _for_each(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """These kernels count their own writes for autograd, and have run on the server's tensors."""
        result = self.run(operator, args, kwargs)
        torch.autograd.graph.increment_version(operator.written(args, kwargs))
        return result

    def _multiply(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Natively a strided batch times a parameter is one matrix product. The server cannot tell a parameter."""
        batch, weight = args[:2]
        if batch.is_contiguous() or batch.dim() < 3 or weight.dim() != 2 or not _is_parameter(weight):
            return self.run(operator, args, kwargs)
        product = self.run(operator, (batch.flatten(0, -2), weight), {}).unflatten(0, batch.shape[:-1])
        return product if len(args) == 2 or args[2] is None else product.add_(args[2])

    def _copy(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        target, source = args[:2]
        if type(target) is RemoteTensor:
            return self.run(operator, args, kwargs)
        _require_on_host(target)
        return target.copy_(source.cpu())

    def run(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any] = _NO_KEYWORDS) -> Any:
        with self._lock:
            switches = operator.read_switches()
            if switches != self._configured.get(operator.read_switches):
                self._configure()
            key: list[Any] = [operator, switches]
            operands: list[wire.Operand] = []
            sources: list[Any] = []
            uploads: list[Handle] = []
            self._scan(args, operator, key, operands, sources, uploads)
            if kwargs:
                key += kwargs
                self._scan(kwargs.values(), operator, key, operands, sources, uploads)
            signature = self._signatures.get(known_as := tuple(key)) or self._define(known_as, operator, args, kwargs)
            if operator.is_view and not args[0].is_inference():
                # Autograd links a view to its base, and refuses an inference tensor as the view of a normal one.
                with torch._C._InferenceMode(False):
                    return self._send(signature, operator, operands, sources)
            return self._send(signature, operator, operands, sources)

    def run_view(self, operator: Operator, tensor: RemoteTensor, constants: tuple[Any, ...]) -> Any:
        """`run` for an inference tensor and integers, which are a key as they stand."""
        with self._lock:
            handle = tensor._handle
            key = (handle.layout_key, operator, constants)
            signature = self._signatures.get(key) or self._define(key, operator, (tensor, *constants), _NO_KEYWORDS)
            return self._send(signature, operator, [handle.number], [tensor])

    def _send(self, signature: _Signature, operator: Operator, operands: list[wire.Operand], sources: list[Any]) -> Any:
        outcome, session = signature.outcome, self.session
        if outcome is None:
            return self._ask(signature, operator, operands, sources)
        if blueprint := outcome.only_tensor:
            return blueprint.build(
                Handle(session.replay(signature.number, operands, 1), blueprint.key, session.enqueue)
            )
        if outcome.only_operand is None:
            first_handle = session.replay(signature.number, operands, len(outcome.stored))
            return outcome.build(first_handle, session.enqueue, sources, [])
        # Returning an operand without writing it, as dropout does in evaluation, leaves the server nothing to do.
        if operator.writes:
            session.replay(signature.number, operands, 0)
        return sources[outcome.only_operand]

    def _configure(self) -> None:
        self._configured = {read: read() for read in SWITCH_READERS}
        self.session.enqueue(wire.Configure(read_settings()))

    def _scan(
        self,
        arguments: Iterable[Any],
        operator: Operator,
        key: list[Any],
        operands: list[wire.Operand],
        sources: list[Any],
        uploads: list[Handle],
    ) -> None:
        """Splits arguments into the signature's key and the operands, whose own objects go to `sources`."""
        for value in arguments:
            kind = type(value)
            if kind is RemoteTensor:
                handle = value._handle
                key.append(handle.layout_key)
                operands.append(handle.number)
                sources.append(value)
            elif kind is int or value is None:
                key.append(value)
            elif kind is list or kind is tuple:
                key.append(_OPEN)
                self._scan(value, operator, key, operands, sources, uploads)
                key.append(_CLOSE)
            elif kind is bool:
                key.append(_TRUE if value else _FALSE)
            elif kind is float and operator.floats_are_operands:
                key.append(_FLOAT)
                operands.append(value)
                sources.append(value)
            elif kind is float or kind is complex:
                key += (kind, repr(value))
            elif isinstance(value, torch.Tensor):
                _require_on_host(value)
                number, layout = self.session.upload(value)
                uploads.append(Handle(number, "", self.session.enqueue))
                key.append(layout)
                operands.append(number)
                sources.append(value)
            else:
                key.append(value)

    def _define(
        self, key: tuple[Any, ...], operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> _Signature:
        if any(type(tensor) is not RemoteTensor for tensor in operator.written(args, kwargs)):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {operator.name} writes to the cpu")
        if len(self._signatures) >= MAX_SIGNATURES:
            self._signatures.clear()
            self.session.enqueue(wire.Forget())

        def special(value: object) -> wire.Value:
            if isinstance(value, torch.device):
                return _encode_device(value)
            return value if isinstance(value, float) and not operator.floats_are_operands else wire.Slot()

        call = wire.Call(
            signature=len(self._signatures),
            operator=operator.name,
            args=[values.encode(value, special) for value in args],
            kwargs={name: values.encode(value, special) for name, value in kwargs.items()},
            operands=[],
            first_handle=0,
        )
        return self._signatures.setdefault(key, _Signature(call))

    def _ask(self, signature: _Signature, operator: Operator, operands: list[wire.Operand], sources: list[Any]) -> Any:
        call = signature.call
        call.operands, call.first_handle = operands, self.session.reserve_handles(0)
        call.host_rng = torch.get_rng_state().numpy().tobytes() if operator.is_random else None
        reply, returned = self.session.ask(call)
        if reply.host_rng is not None:
            torch.set_rng_state(torch.frombuffer(bytearray(reply.host_rng), dtype=torch.uint8))
        outcome = Outcome(reply)
        if reply.replayable:
            signature.outcome = outcome
        return outcome.build(self.session.reserve_handles(len(outcome.stored)), self.session.enqueue, sources, returned)


def _is_parameter(tensor: torch.Tensor) -> bool:
    return tensor.requires_grad and not tensor.is_inference()


def _encode_device(device: torch.device) -> wire.Device:
    if device.type == "cpu":
        return wire.Device("host")
    if device.type == DEVICE_TYPE and not device.index:
        return wire.Device("server")
    raise values.UnsupportedError(f"the device {device}: use {DEVICE_TYPE}:0 or the cpu")


def _require_on_host(tensor: torch.Tensor) -> None:
    if torch.nn.parameter.is_lazy(tensor):
        raise values.UnsupportedError("lazy modules; run one batch on the host before moving the model")
    if not tensor.is_cpu:
        raise values.UnsupportedError(f"mixing its tensors with tensors on {tensor.device}")
