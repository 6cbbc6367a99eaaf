"""Repeats an optimiser's `_foreach_` calls above torch's bindings, which go through each long list three times."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from harness.builtin import internals
from harness.builtin.client import Client
from harness.builtin.keys import scan
from harness.builtin.tensor import RemoteTensor


def with_repeats(function: Callable[..., Any], client: Client) -> Callable[..., Any]:
    """For a function that writes to the tensors of its first argument. Its floats may change from call to call."""

    @internals.hidden_from_compiler
    @functools.wraps(function)
    def repeating(*args: Any, **kwargs: Any) -> Any:
        is_remote = args and type(args[0]) in (list, tuple) and args[0] and type(args[0][0]) is RemoteTensor
        if not is_remote or torch.is_grad_enabled() or internals.has_function_mode() or internals.is_watched():
            return function(*args, **kwargs)
        key: list[Any] = [function, torch.is_inference_mode_enabled(), *kwargs]
        sources: list[Any] = []
        scan((*args, *kwargs.values()), key, sources, floats_change=True)
        if len(kwargs) > 1 or not {RemoteTensor, float}.issuperset(map(type, sources)):
            return function(*args, **kwargs)
        operands = [each if type(each) is float else each._handle.number for each in sources]
        with client.lock:
            sent = client.learned.get(known := tuple(key))
            if sent and (read := sent.operator.read_switches)() == client.configured[read]:
                client.session.replay(sent.signature.number, operands, 0, sent.operator.weight)
                torch.autograd.graph.increment_version(args[0])
                return args[0]
            result, recording = client.record(function, args, kwargs)
            sent = recording[0] if len(recording) == 1 else None
            if sent and sent.operands == operands and result is args[0]:
                outcome = sent.signature.outcome
                client.learned[known] = sent if outcome and not outcome.relaid else None
            return result

    return repeating
