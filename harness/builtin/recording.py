"""Works out from the operators that one call sent whether, and how, they can be sent again for other tensors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from harness.builtin import internals, wire
from harness.builtin.client import Sent, Signature
from harness.builtin.tensor import Blueprint, RemoteTensor
from harness.worker.switches import read_settings

# After their last operator these do nothing that depends on the shape of its result.
_END_BY_SELECTING = ("__getitem__", "nonzero", "masked_select")


class Step(NamedTuple):
    signature: Signature
    # Places in one list: the handles of the call's tensors, then its constants, then the handles that steps have made.
    places: list[int]
    new_handles: int
    weight: float


class Recipe(NamedTuple):
    steps: list[Step]
    constants: list[wire.Operand]
    # For each item of the result: its place unless it is None, and its blueprint if it is a new tensor.
    outputs: Sequence[tuple[int | None, Blueprint | None]]
    result_type: type
    # The call's tensors whose version it raises.
    written: list[int]
    # None if no switch can change what it does.
    read_switches: Callable[[], object] | None
    # Which of the call's tensors must require a gradient, where that can change what it does.
    gradients: list[bool] | None


class State(NamedTuple):
    """What a call may change in a tensor on the client."""

    handle: int
    blueprint: Blueprint
    requires_grad: bool
    version: int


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


def recipe_from(
    name: str, recording: list[Sent | None], tensors: list[RemoteTensor], before: list[State], result: Any
) -> Recipe | None:
    """None if a repeat of the operators would not be a repeat of the call."""
    calls = [sent for sent in recording if sent and sent.signature.outcome and not sent.signature.outcome.relaid]
    last = recording[-1] if recording else None
    if last and last.signature.selected and name in _END_BY_SELECTING:
        if type(result) is not RemoteTensor or result._handle.number != last.first_handle:
            return None
        calls.append(last)
    after = state_of(tensors)
    # A function that changes a tensor without an operator, as requires_grad_ does, ends with an underscore.
    if len(calls) < len(recording) or (name.endswith("_") and not calls) or (result is None and name != "__setitem__"):
        return None
    if any(old[:3] != new[:3] for old, new in zip(before, after, strict=True)):
        return None
    constants: list[wire.Operand] = [operand for sent in calls for operand in sent.operands if type(operand) is float]
    places = {state.handle: place for place, state in enumerate(before)}
    steps = _steps(calls, places, len(tensors), len(constants))
    outputs = [] if result is None else list(result) if isinstance(result, tuple | list) else [result]
    given = [each for each in outputs if each is not None]
    if steps is None or not all(type(each) is RemoteTensor and each._handle.number in places for each in given):
        return None
    made = [(places[each._handle.number], each) for each in given]
    new = [(place, each) for place, each in made if place >= len(tensors)]
    # Only autograd can make a tensor that requires a gradient, and two objects would free one handle twice.
    if any(each.requires_grad for _, each in new) or len(dict(new)) < len(new):
        return None
    if any(each is not tensors[place] for place, each in made if place < len(tensors)):
        return None
    written = [place for place, state in enumerate(after) if state.version != before[place].version]
    described = iter([(place, each._handle.blueprint if place >= len(tensors) else None) for place, each in made])
    blueprints = [(None, None) if each is None else next(described) for each in outputs]
    readers = {sent.operator.read_switches for sent in calls if not sent.operator.is_view}
    readers = readers if calls else {torch.get_default_dtype}
    read = read_settings if len(readers) > 1 else next(iter(readers), None)
    # A view inherits the need for a gradient, and a strided batch is multiplied by a parameter in another way.
    only_computes = calls and not any(sent.operator.is_view or sent.operator.writes for sent in calls)
    is_indifferent = (only_computes and tensors and tensors[0].is_contiguous()) or all(
        state.blueprint.is_inference for state in before
    )
    gradients = None if is_indifferent else [state.requires_grad for state in before]
    return Recipe(steps, constants, blueprints, type(result), written, read, gradients)


def _steps(calls: list[Sent], places: dict[int, int], tensors: int, constants: int) -> list[Step] | None:
    """Adds the handles that they make to `places`. None if one uses a tensor from elsewhere, such as the host."""
    steps, constant_places, end = [], iter(range(tensors, tensors + constants)), tensors + constants
    for operator, signature, operands, first_handle in calls:
        if any(type(operand) is int and operand not in places for operand in operands):
            return None
        own = [places[operand] if type(operand) is int else next(constant_places) for operand in operands]
        count = len(signature.outcome.stored) if signature.outcome else 1
        places |= {first_handle + index: end + index for index in range(count)}
        end += count
        if count or operator.writes:
            steps.append(Step(signature, own, count, operator.weight))
    return steps
