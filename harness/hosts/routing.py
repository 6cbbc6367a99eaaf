"""For agents that stand for several."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from harness.protocol import Request
from harness.results.records import Fault

T = TypeVar("T")


def in_stretches(
    requests: Sequence[Request[T]], destination: Callable[[Any], object], ask: Callable[[list[Any]], list[T | Fault]]
) -> list[T | Fault]:
    """Asks in order, with one exchange for neighbours that have one destination. It ends with the first fault."""
    answers: list[T | Fault] = []
    for _, stretch in itertools.groupby(requests, destination):
        for answer in ask(list(stretch)):
            answers.append(answer)
            if isinstance(answer, Fault):
                return answers
    return answers
