"""Turns the operators that one call sent into a shortcut, which sends them again for other tensors."""

from collections.abc import Callable
from types import NoneType
from typing import Any, NamedTuple

import torch

from harness.builtin import internals, wire
from harness.builtin.client import Client, Sent
from harness.builtin.session import Session
from harness.builtin.tensor import Blueprint, RemoteTensor
from harness.worker.switches import read_settings

Run = Callable[[list[RemoteTensor], list[Any]], Any]

_requires_grad = internals.TENSOR_MEMBERS["requires_grad"].__get__


class Shortcut(NamedTuple):
    # It takes the call's tensors and their handles.
    run: Run
    # It holds while the first gives the second.
    read_switches: Callable[[], object]
    switches: object
    # Which of the call's tensors must require a gradient, where that can change what it does.
    gradients: list[bool] | None


class State(NamedTuple):
    """What a call may change in a tensor on the client."""

    handle: int
    blueprint: Blueprint
    requires_grad: bool
    version: int


class _Step(NamedTuple):
    signature: int
    # Places in one list: the handles of the call's tensors, then its constants, then the handles that steps have made.
    places: list[int]
    new_handles: int
    weight: float


def requires_grad(tensors: list[RemoteTensor]) -> list[bool]:
    with internals.without_subclass_hooks():
        return list(map(_requires_grad, tensors))


def state_of(tensors: list[RemoteTensor]) -> list[State]:
    return [
        State(
            each._handle.number,
            blueprint := each._handle.blueprint,
            each.requires_grad,
            0 if blueprint.is_inference else internals.version_of(each),
        )
        for each in tensors
    ]


def shortcut_from(
    client: Client,
    name: str,
    recording: list[Sent | None],
    tensors: list[RemoteTensor],
    before: list[State],
    result: Any,
) -> Shortcut | None:
    """None if a repeat of the operators would not be a repeat of the call."""
    calls = [sent for sent in recording if sent and sent.signature.outcome and not sent.signature.outcome.relaid]
    after = state_of(tensors)
    # A function that changes a tensor without an operator, as requires_grad_ does, ends with an underscore.
    if len(calls) < len(recording) or (name.endswith("_") and not calls) or (result is None and name != "__setitem__"):
        return None
    if any(old[:3] != new[:3] for old, new in zip(before, after, strict=True)):
        return None
    constants = [operand for sent in calls for operand in sent.operands if type(operand) is float]
    places = {state.handle: place for place, state in enumerate(before)}
    steps = _steps(calls, places, len(tensors), len(constants))
    outputs = [] if result is None else list(result) if isinstance(result, tuple | list) else [result]
    if steps is None or not all(type(each) is RemoteTensor and each._handle.number in places for each in outputs):
        return None
    made = [(places[each._handle.number], each) for each in outputs]
    new = [(place, each) for place, each in made if place >= len(tensors)]
    # Only autograd can make a tensor that requires a gradient, and two objects would free one handle twice.
    if any(each.requires_grad for _, each in new) or len(dict(new)) < len(new):
        return None
    if any(each is not tensors[place] for place, each in made if place < len(tensors)):
        return None
    written = [place for place, state in enumerate(after) if state.version != before[place].version]
    blueprints = [(place, each._handle.blueprint if place >= len(tensors) else None) for place, each in made]
    run = _runner(client.session, steps, len(tensors), constants, blueprints, written, type(result))
    readers = {sent.operator.read_switches for sent in calls} or {torch.get_default_dtype}
    read = readers.pop() if len(readers) == 1 else read_settings
    # A view inherits the need for a gradient, and a strided batch is multiplied by a parameter in another way.
    only_computes = calls and not any(sent.operator.is_view or sent.operator.writes for sent in calls)
    is_indifferent = (only_computes and tensors and tensors[0].is_contiguous()) or all(
        state.blueprint.is_inference for state in before
    )
    return Shortcut(run, read, client.configured.get(read), None if is_indifferent else requires_grad(tensors))


def _steps(calls: list[Sent], places: dict[int, int], tensors: int, constants: int) -> list[_Step] | None:
    """Adds the handles that they make to `places`. None if one uses a tensor from elsewhere, such as the host."""
    steps, constant_places, end = [], iter(range(tensors, tensors + constants)), tensors + constants
    for operator, signature, operands, first_handle in calls:
        assert signature.outcome
        if any(type(operand) is int and operand not in places for operand in operands):
            return None
        own = [places[operand] if type(operand) is int else next(constant_places) for operand in operands]
        count = len(signature.outcome.stored)
        places |= {first_handle + index: end + index for index in range(count)}
        end += count
        if count or operator.writes:
            steps.append(_Step(signature.number, own, count, operator.weight))
    return steps


def _runner(
    session: Session,
    steps: list[_Step],
    tensor_count: int,
    constants: list[wire.Operand],
    outputs: list[tuple[int, Blueprint | None]],
    written: list[int],
    result_type: Any,
) -> Run:
    replay, free, given = session.replay, session.enqueue, tensor_count + len(constants)
    dropped = sorted({*range(given, given + sum(step.new_handles for step in steps))} - dict(outputs).keys())

    def run(tensors: list[RemoteTensor], handles: list[Any]) -> Any:
        handles += constants
        for signature, places, count, weight in steps:
            first = replay(signature, [handles[place] for place in places], count, weight)
            handles += range(first, first + count)
        for place in dropped:
            free(handles[place])
        if written:
            torch.autograd.graph.increment_version([tensors[place] for place in written])
        made = [blueprint.build(handles[place], free) if blueprint else tensors[place] for place, blueprint in outputs]
        return made[0] if result_type is RemoteTensor else None if result_type is NoneType else result_type(made)

    if result_type is not RemoteTensor or written or dropped or len(steps) > 1:
        return run
    # Nearly every call is one of these two, in which `run` would take as long as all the rest.
    (place, blueprint), *_ = outputs
    if not steps:
        return lambda tensors, handles: tensors[place]
    signature, places, _, weight = steps[0]
    if not blueprint or places != list(range(given)):
        return run
    build = blueprint.build
    return lambda tensors, handles: build(replay(signature, handles + constants, 1, weight), free)
