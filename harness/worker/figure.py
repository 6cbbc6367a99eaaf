"""Reads a time from a program's output."""

import math
import re
from typing import NamedTuple

from harness.errors import HarnessError

_NANOSECONDS = {"ns": 1, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9, "min": 6e10}
_NANOSECONDS |= {"nanosecond": 1, "microsecond": 1e3, "millisecond": 1e6, "second": 1e9, "sec": 1e9, "minute": 6e10}
_UNIT = f"({'|'.join(sorted(_NANOSECONDS, key=len, reverse=True))})s?"
# As in "12.5 ms", and in "latency (ns) : 12".
_UNIT_AFTER = re.compile(rf"[ \t]*{_UNIT}\b", re.IGNORECASE)
_UNIT_BEFORE = re.compile(rf"[(\[]{_UNIT}[)\]][^\w\n]*\Z", re.IGNORECASE)
_RATE = re.compile(r"[ \t]*(\w*/s|fps|qps|hz|\w+ per s)", re.IGNORECASE)


class Figure(NamedTuple):
    nanoseconds: int
    # Without one it is taken as seconds.
    has_unit: bool


def figure_in(output: str, pattern: re.Pattern[str]) -> Figure:
    """The last match counts, since programs print their result after their progress."""
    matches = [match for match in pattern.finditer(output) if match[1] is not None]
    if not matches:
        raise HarnessError("the command's output does not match --pattern; see its log")
    match = matches[-1]
    if _RATE.match(output, match.end(1)):
        raise HarnessError(f"--pattern found a rate in {match[0]!r}; a loss needs a time, so match one")
    unit = _UNIT_AFTER.match(output, match.end(1)) or _UNIT_BEFORE.search(
        output, max(match.start(1) - 40, 0), match.start(1)
    )
    try:
        nanoseconds = float(match[1]) * (_NANOSECONDS[unit[1].lower()] if unit else 1e9)
    except ValueError:
        nanoseconds = math.nan
    if not 1 <= nanoseconds < 2**62:
        raise HarnessError(f"--pattern found {match[1]!r}, which is not a positive time; put its group around one")
    return Figure(round(nanoseconds), unit is not None)
