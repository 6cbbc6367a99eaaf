"""The figures that `--pattern` names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.errors import UsageError
from harness.plan.units import Unit, unit_named

WALL_TIME, REPORTED_TIME = "wall_time", "reported_time"
MAX_FIGURES = 64
# People write tok/s as tok_s, which would otherwise be seconds.
_COUNTED = re.compile(
    r"toks?|tokens|its?|iters|imgs?|images|samples|reqs?|requests|queries|frames|items|ops|steps|bytes|[kmg]i?b"
    r"|throughput|rate|speed",
    re.IGNORECASE,
)


class Group(NamedTuple):
    metric: str
    pattern: re.Pattern[str]
    number: int
    # From the end of its name.
    unit: Unit | None = None


def groups_in(patterns: Sequence[str]) -> list[Group]:
    groups: list[Group] = []
    for place, text in enumerate(patterns, 1):
        try:
            pattern = re.compile(text, re.MULTILINE)
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"--pattern is not a regular expression: {error}; correct it") from error
        if pattern.groupindex:
            groups += [Group(name, pattern, number, _unit_of(name)) for name, number in pattern.groupindex.items()]
        elif pattern.groups == 1:
            groups.append(Group(f"pattern_{place}" if patterns[1:] else REPORTED_TIME, pattern, 1))
        else:
            raise UsageError(
                r"--pattern needs one group around the number, as in 'time: ([\d.]+) s', or a named group around each "
                r"of several, as in '(?P<ttft_ms>[\d.]+)'"
            )
    if len(groups) > MAX_FIGURES:
        raise UsageError(f"--pattern names {len(groups)} figures, and the limit is {MAX_FIGURES}; keep fewer")
    names = [WALL_TIME, *(group.metric for group in groups)]
    for name in (name for name in names if names.count(name) > 1):
        raise UsageError(f"two figures are named {name}; give that group of --pattern another name")
    return groups


def _unit_of(name: str) -> Unit | None:
    """As in latency_ms, output_tokens_per_s or ms_per_token."""
    words = name.split("_")
    if words[1:] and _COUNTED.fullmatch(words[-2]) and words[-1].lower() in ("s", "sec", "second", "min"):
        return None
    return unit_named("_".join(words[-3:] if words[-2:-1] == ["per"] else words[-1:]))
