"""For agents that stand for several."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from harness.results.records import Fault
from harness.rpc.requests import Request

T = TypeVar("T")


def in_stretches(
    requests: Sequence[Request[T]], destination: Callable[[Any], object], ask: Callable[[list[Any]], list[T | Fault]]
) -> list[T | Fault]:
    """One exchange for each run of requests with one destination. It ends with the first that has a fault."""
    answers: list[T | Fault] = []
    for _, stretch in itertools.groupby(requests, destination):
        answers += ask(list(stretch))
        if any(isinstance(answer, Fault) for answer in answers):
            break
    return answers
