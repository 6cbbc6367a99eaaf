"""The server's side of a session: it holds the tensors and runs the operators."""

from collections.abc import Callable
from typing import Any

import torch

from harness.builtin import internals, values, wire
from harness.builtin.operators import HOST_RESULTS
from harness.builtin.templates import Result, Template, leaves
from harness.builtin.values import HOST
from harness.worker.switches import apply_settings, read_settings

Answer = tuple[wire.Reply, list[torch.Tensor]]


class NoValueError(RuntimeError):
    def __init__(self) -> None:
        super().__init__("this tensor has no value: an operator that was to write it failed")


class Executor:
    def __init__(
        self,
        device: torch.device,
        receive: Callable[[wire.Layout], torch.Tensor],
        stage: Callable[[torch.Tensor, wire.Layout], torch.Tensor],
    ) -> None:
        """`receive` gives the client's next upload, and `stage` makes a tensor ready to be sent to it."""
        self._device, self._receive, self._stage = device, receive, stage
        self._tensors: dict[int, torch.Tensor] = {}
        self._definitions: dict[int, wire.Define] = {}
        self._templates: dict[wire.Operand, Template] = {}
        self._unreported: wire.Failure | None = None
        self.settings = read_settings()

    def execute(self, batch: list[wire.Message]) -> Answer | None:
        """Runs a batch, of which only the last message may ask for a reply. Call it within `KernelsOnly`."""
        tensors, templates = self._tensors, self._templates
        for message in batch:
            if type(message) is int:
                tensors.pop(message, None)
            elif type(message) is tuple:
                template = templates[message[0]]
                try:
                    template.replay(message)
                except Exception as error:
                    self._note_failure(template, message, error)
            elif isinstance(message, wire.Question):
                return self._answer(message)
            elif isinstance(message, wire.Define):
                self._definitions[message.signature] = message
            elif isinstance(message, wire.Put):
                self._tensors[message.handle] = self._receive(message.layout)
            elif isinstance(message, wire.Configure):
                self.settings = message.settings
                apply_settings(message.settings)
            elif isinstance(message, wire.Seed):
                torch.cuda.manual_seed_all(message.seed)
            else:
                self._definitions.clear()
                self._templates.clear()
        return None

    def _answer(self, message: wire.Question) -> Answer:
        if self._unreported is not None:
            failure, self._unreported = self._unreported, None
            return wire.Reply(failure=failure), []
        try:
            if isinstance(message, wire.Call):
                return self._call(message)
            if isinstance(message, wire.Read):
                (tensor,) = self._operands([message.handle])
                return wire.Reply(values.encode(tensor.item(), lambda number: number)), []
            if isinstance(message, wire.Get):
                (tensor,) = self._operands([message.handle])
                return wire.Reply(), [self._stage(tensor.resolve_conj().resolve_neg(), message.layout)]
            if isinstance(message, wire.FindStorage):
                (tensor,) = self._operands([message.handle])
                return wire.Reply(wire.Items([internals.storage_id(tensor), tensor.untyped_storage().nbytes()])), []
            self._synchronize()
            if message.empty_cache:
                torch.cuda.empty_cache()
            return wire.Reply(), []
        except Exception as error:
            return wire.Reply(failure=_failure(error, str(error))), []

    def _call(self, call: wire.Call) -> Answer:
        if call.signature not in self._templates:
            self._templates[call.signature] = Template(self._definitions[call.signature], self._device, self._tensors)
        template = self._templates[call.signature]
        operands = self._operands(call.operands)
        if template.gives_one_new_tensor:
            tensor = self._tensors[call.first_handle] = template.run(operands)
            return wire.Reply(wire.Stored(values.layout_of(tensor))), []
        args, kwargs = template.bind(operands)
        written = [(tensor, values.layout_of(tensor)) for tensor in template.operator.written(args, kwargs)]
        if call.host_rng is not None and self._device == HOST:
            result, host_rng = _run_with_rng(template, operands, call.host_rng)
        else:
            result, host_rng = template.run(operands), None

        results = _Results(operands)
        for position, tensor in enumerate(leaves(result)):
            # A CPU server's tensors are all on a CPU, so there the call says which are the host's.
            asked = kwargs.get("device") is HOST or HOST_RESULTS.get(template.operator.name) == position
            results.add(tensor, for_host=tensor.is_cpu and (asked or self._device != HOST))
        nodes = iter(results.nodes)
        reply = wire.Reply(
            result=values.encode(result, lambda leaf: next(nodes) if isinstance(leaf, torch.Tensor) else leaf),
            relaid=[
                (position, layout)
                for tensor, before in written
                if (layout := values.layout_of(tensor)) != before
                for position in _positions(tensor, operands)
            ],
            is_view=template.operator.is_view
            and all(internals.storage_id(each) == internals.storage_id(operands[0]) for each in results.stored),
            host_rng=host_rng,
        )
        reply.replayable = (
            host_rng is None
            and not (results.returned or results.ambiguous or template.operator.must_wait(args))
            and _only_tensors(result)
        )
        if reply.replayable:
            template.expect(results.nodes)
        else:
            template.gives_one_new_tensor = template.operator.selects and isinstance(reply.result, wire.Stored)
        self._tensors.update(enumerate(results.stored, call.first_handle))
        return reply, results.returned

    def _note_failure(self, template: Template, replay: wire.Replay, error: Exception) -> None:
        self._discard_written(template, replay)
        if isinstance(error, KeyError):
            error = NoValueError()
        cause = f"{error} (raised by an earlier {template.operator.name} on the server)"
        self._unreported = self._unreported or _failure(error, cause)

    def _operands(self, operands: list[wire.Operand]) -> list[Any]:
        tensors = self._tensors
        try:
            return [tensors[operand] if type(operand) is int else operand for operand in operands]
        except KeyError:
            raise NoValueError from None

    def _discard_written(self, template: Template, replay: wire.Replay) -> None:
        """The client believes that a failed in-place call has run, so no view of its target may be read again."""
        known = [self._tensors.get(operand) if isinstance(operand, int) else operand for operand in replay[2:]]
        stale = {internals.storage_id(tensor) for tensor in template.operator.written(*template.bind(known))}
        for handle in [each for each, tensor in self._tensors.items() if internals.storage_id(tensor) in stale]:
            del self._tensors[handle]

    def _synchronize(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)


class _Results:
    """Sorts the tensors of a call's result by where they go."""

    def __init__(self, operands: list[Any]) -> None:
        self._operands = operands
        self.nodes: list[Result] = []
        self.stored: list[torch.Tensor] = []
        self.returned: list[torch.Tensor] = []
        # A tensor passed twice and then returned does not show which of the two the operator returns.
        self.ambiguous = False

    def add(self, tensor: torch.Tensor, for_host: bool) -> None:
        if positions := _positions(tensor, self._operands):
            self.nodes.append(wire.Same(positions[0]))
            self.ambiguous |= len(positions) > 1
        elif for_host:
            self.returned.append(values.packed(tensor))
            self.nodes.append(wire.Returned(values.dense_layout(self.returned[-1])))
        else:
            self.nodes.append(wire.Stored(values.layout_of(tensor)))
            self.stored.append(tensor)


def _failure(error: Exception, message: str) -> wire.Failure:
    kind = NotImplementedError if isinstance(error, NotImplementedError) else type(error)
    return wire.Failure(kind.__name__, message)


def _run_with_rng(template: Template, operands: list[Any], state: bytes) -> tuple[Any, bytes | None]:
    """A native CPU run draws host and device numbers from one generator, so a CPU server borrows the host's."""
    torch.set_rng_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    result = template.run(operands)
    advanced = torch.get_rng_state().numpy().tobytes()
    return result, advanced if advanced != state else None


def _positions(tensor: torch.Tensor, operands: list[Any]) -> list[int]:
    return [position for position, operand in enumerate(operands) if operand is tensor]


def _only_tensors(result: Any) -> bool:
    if isinstance(result, list | tuple):
        return all(map(_only_tensors, result))
    return result is None or isinstance(result, torch.Tensor)
