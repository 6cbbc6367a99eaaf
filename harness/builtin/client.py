"""Sends operators to the server.

The first call with a given signature (operator, layouts and constants) waits, and learns the layout of its result.
Later ones are sent without waiting, and the server checks their results against what was learned.
"""

import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from harness.builtin import values, wire
from harness.builtin.keys import scan
from harness.builtin.operators import SWITCH_READERS, Operator
from harness.builtin.outcomes import Outcome
from harness.builtin.session import Session
from harness.builtin.spares import SMALL_BYTES
from harness.builtin.tensor import DEVICE_TYPE, Blueprint, Handle, RemoteTensor
from harness.worker.switches import Settings, read_settings

MAX_SIGNATURES = 50_000


class Sent(NamedTuple):
    """An operator that was called during a recording."""

    operator: Operator
    signature: "Signature"
    operands: list[wire.Operand]
    first_handle: int


class Signature:
    def __init__(self, number: int, is_inference: bool) -> None:
        self.number = number
        # Of its results.
        self.is_inference = is_inference
        # Known once the server has said that the call can be replayed.
        self.outcome: Outcome | None = None
        # The latest result of a call that selects by value, and so waits every time.
        self.selected: Blueprint | None = None


class Client:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.lock = threading.RLock()
        # By thread. None stands for anything that a replay could not repeat.
        self._recordings: dict[int, list[Sent | None]] = {}
        # What each way of reading the switches gave when the server was last configured.
        self.configured: dict[Callable[[], object], object] = {}
        # For whatever is learned on top of the signatures, and holds only for the server's present settings.
        self.learned: dict[Any, Any] = {}
        self._learned_under: dict[Settings, dict[Any, Any]] = defaultdict(dict)
        # Emptied whenever `learned` stops holding.
        self.caches: list[dict[Any, Any]] = []
        self._signatures: dict[tuple[Any, ...], Signature] = {}

    def seed(self, seed: int) -> None:
        self.session.enqueue(wire.Seed(seed))

    def synchronize(self, empty_cache: bool = False) -> None:
        with self.lock:
            self.session.spares.collect()
            self._ask_once(wire.Sync(empty_cache))

    def find_storage(self, handle: Handle) -> Any:
        return values.decode(self._ask_once(wire.FindStorage(handle.number)).result, lambda node: node)

    def read_number(self, source: RemoteTensor) -> Any:
        return values.decode(self._ask_once(wire.Read(source._handle.number)).result, lambda node: node)

    def download(self, source: RemoteTensor, dense_target: torch.Tensor) -> None:
        values.require_within_limit(dense_target)
        self._ask_once(wire.Get(source._handle.number, values.dense_layout(dense_target)), dense_target)

    def run(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self.lock:
            switches = operator.read_switches()
            if switches != self.configured.get(operator.read_switches):
                self._configure()
            key: list[Any] = [operator, switches, torch.is_inference_mode_enabled()]
            sources: list[Any] = []
            scan(args, key, sources, operator.floats_are_operands)
            if kwargs:
                key += kwargs
                scan(kwargs.values(), key, sources, operator.floats_are_operands)
            uploads: list[int] = []
            try:
                operands = [
                    each._handle.number
                    if type(each) is RemoteTensor
                    else each
                    if type(each) is float
                    else self._upload(each, key, uploads)
                    for each in sources
                ]
                signature = self._signatures.get(known := tuple(key)) or self._define(known, operator, args, kwargs)
                if self._recordings:
                    self._record(Sent(operator, signature, operands, self.session.reserve_handles(0)))
                return self._send(signature, operator, operands, sources)
            finally:
                if uploads:
                    self.session.end_uploads(uploads)

    def select(self, signature: Signature, operands: list[wire.Operand]) -> RemoteTensor:
        """Repeats a call that selects by value."""
        session, blueprint = self.session, signature.selected
        assert blueprint
        session.spares.make_room(blueprint.nbytes)
        handle = session.reserve_handles(1)
        result = session.ask(wire.Call(signature.number, operands, handle))[0].result
        assert isinstance(result, wire.Stored)
        if result.layout != blueprint.layout:
            blueprint = signature.selected = Blueprint.of(result.layout, signature.is_inference)
        return blueprint.build(handle, session.enqueue)

    def record(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> tuple[Any, list[Sent | None]]:
        """Gives its result and the operators that it sent."""
        recording = self._recordings[threading.get_ident()] = []
        try:
            return function(*args, **kwargs), recording
        finally:
            self._recordings.pop(threading.get_ident(), None)

    def forget_shortcuts(self) -> None:
        self.learned.clear()
        self._clear_caches()

    def _upload(self, value: object, key: list[Any], uploads: list[int]) -> int:
        if not isinstance(value, torch.Tensor):
            raise values.UnsupportedError(f"values of type {type(value).__name__}")
        require_on_host(value)
        handle, layout = self.session.upload(value)
        uploads.append(handle)
        key.append(layout)
        return handle

    def _record(self, sent: Sent | None) -> None:
        self._recordings.get(threading.get_ident(), []).append(sent)

    def _ask_once(self, question: wire.Question, target: torch.Tensor | None = None) -> wire.Reply:
        with self.lock:
            self._record(None)
            return self.session.ask(question, target)[0]

    def _send(self, signature: Signature, operator: Operator, operands: list[wire.Operand], sources: list[Any]) -> Any:
        outcome, session = signature.outcome, self.session
        if outcome is None:
            if signature.selected:
                return self.select(signature, operands)
            return self._ask(signature, operator, operands, sources)
        if outcome.new_bytes > SMALL_BYTES:
            session.spares.make_room(outcome.new_bytes)
        if blueprint := outcome.only_tensor:
            return blueprint.build(session.replay(signature.number, operands, 1, operator.weight), session.enqueue)
        if outcome.only_operand is None:
            first_handle = session.replay(signature.number, operands, len(outcome.stored), operator.weight)
            return outcome.build(first_handle, session.enqueue, sources, [])
        # Returning an operand without writing it, as dropout does in evaluation, leaves the server nothing to do.
        if operator.writes:
            session.replay(signature.number, operands, 0, operator.weight)
        return sources[outcome.only_operand]

    def _configure(self) -> None:
        self.configured = {read: read() for read in SWITCH_READERS}
        settings: Any = self.configured[read_settings]
        self.learned = self._learned_under[settings]
        self._clear_caches()
        self.session.enqueue(wire.Configure(settings))

    def _clear_caches(self) -> None:
        for cache in self.caches:
            cache.clear()

    def _define(
        self, key: tuple[Any, ...], operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Signature:
        if any(type(tensor) is not RemoteTensor for tensor in operator.written(args, kwargs)):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {operator.name} writes to the cpu")
        if len(self._signatures) >= MAX_SIGNATURES:
            self._signatures.clear()
            self._learned_under.clear()
            self.session.enqueue(wire.Forget())
            self._configure()

        def special(value: object) -> wire.Value:
            if isinstance(value, torch.device):
                return _encode_device(value)
            return value if isinstance(value, float) and not operator.floats_are_operands else wire.Slot()

        definition = wire.Define(
            signature=len(self._signatures),
            operator=operator.name,
            args=[values.encode(value, special) for value in args],
            kwargs={name: values.encode(value, special) for name, value in kwargs.items()},
        )
        self.session.enqueue(definition)
        # Autograd links a view to its base, and refuses an inference tensor as the view of a normal one.
        is_inference = torch.is_inference_mode_enabled() and not (operator.is_view and not args[0].is_inference())
        return self._signatures.setdefault(key, Signature(definition.signature, is_inference))

    def _ask(self, signature: Signature, operator: Operator, operands: list[wire.Operand], sources: list[Any]) -> Any:
        session = self.session
        session.spares.collect()
        host_rng = torch.get_rng_state().numpy().tobytes() if operator.is_random else None
        reply, returned = session.ask(wire.Call(signature.number, operands, session.reserve_handles(0), host_rng))
        if reply.host_rng is not None:
            torch.set_rng_state(torch.frombuffer(bytearray(reply.host_rng), dtype=torch.uint8))
        outcome = Outcome(reply, signature.is_inference)
        if reply.replayable:
            signature.outcome = outcome
        elif operator.selects:
            signature.selected = outcome.only_tensor
        return outcome.build(session.reserve_handles(len(outcome.stored)), session.enqueue, sources, returned)


def _encode_device(device: torch.device) -> wire.Device:
    if device.type == "cpu":
        return wire.Device("host")
    if device.type == DEVICE_TYPE and not device.index:
        return wire.Device("server")
    raise values.UnsupportedError(f"the device {device}: use {DEVICE_TYPE}:0 or the cpu")


def require_on_host(tensor: torch.Tensor) -> None:
    if torch.nn.parameter.is_lazy(tensor):
        raise values.UnsupportedError("lazy modules; run one batch on the host before moving the model")
    if not tensor.is_cpu:
        raise values.UnsupportedError(f"mixing its tensors with tensors on {tensor.device}")
