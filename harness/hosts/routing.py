"""For agents that stand for several."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from harness.results.records import Fault
from harness.rpc.requests import Request


def in_stretches[T](
    requests: Sequence[Request[T]], destination: Callable[[Any], object], ask: Callable[[list[Any]], list[T | Fault]]
) -> list[T | Fault]:
    """One exchange for each run of requests with one destination. It ends with the first that has a fault."""
    answers: list[T | Fault] = []
    for _, stretch in itertools.groupby(requests, destination):
        answers += ask(list(stretch))
        if any(isinstance(answer, Fault) for answer in answers):
            break
    return answers
