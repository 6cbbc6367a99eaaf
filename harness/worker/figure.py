"""Reads a time from a program's output."""

import math
import re
from typing import NamedTuple

from harness.errors import HarnessError
from harness.plan.units import MILLISECONDS_AFTER_A_TIME as _MILLISECONDS
from harness.plan.units import UNIT, unit_of_group

_CONTEXT_CHARACTERS = 40


def _any_unit(*named: str) -> str:
    """A regular expression for every spelling of those units."""
    scales = {_MILLISECONDS[name] for name in named}
    return f"(?:{'|'.join(name for name, scale in _MILLISECONDS.items() if scale in scales)})"


# As in "12.5 ms", and in "latency (ns) : 12".
_UNIT_AFTER = re.compile(rf"[ \t]*({UNIT}|m|h)\b", re.IGNORECASE)
_UNIT_BEFORE = re.compile(rf"(?:[(\[_]|\bin )({UNIT})[^\w\n]*\Z", re.IGNORECASE)
_RATE = rf"(?:(?:/|[ _]per[ _]){_any_unit('s')}|fps|qps|hz)"
_RATE_AFTER = re.compile(rf"[ \t]*\w*{_RATE}\b", re.IGNORECASE)
_RATE_BEFORE = re.compile(rf"(?:{_RATE}|throughput)[^\w\n]*\Z", re.IGNORECASE)

# What is left of "1,234.5", "2e-05" or "1m2.5s" on either side of a group that holds a part of it.
_DIGITS_BEFORE, _DIGITS_AFTER = re.compile(r"[0-9](\.|[eE][-+])?\Z"), re.compile(r"(\.|[eE][-+]?)?[0-9]")
_LARGE, _SMALL = rf" ?{_any_unit('h', 'min')} ?", rf" ?{_any_unit('min', 's')}\b"
_LARGE_BEFORE, _SMALL_AFTER = re.compile(rf"[1-9][0-9]*{_LARGE}\Z"), re.compile(rf"({_LARGE}[0-9.]+)*{_SMALL}")
# These signs also stand between fields, which a pattern shows by matching them.
_JOINED_BEFORE, _JOINED_AFTER = re.compile(r"[0-9][,:']\Z"), re.compile(r"[,:'][0-9]")


class PrintedTime(NamedTuple):
    nanoseconds: int
    matches: int


def figure_in(output: str, pattern: re.Pattern[str]) -> PrintedTime:
    """The last match counts, since programs print their result after their progress."""
    matches = [match for match in pattern.finditer(output) if match[1] is not None]
    if not matches:
        raise HarnessError("the command's output does not match --pattern; see its log")
    match = matches[-1]
    start, end = match.span(1)
    before, after = output[max(start - _CONTEXT_CHARACTERS, 0) : start], output[end:]
    if _is_a_part(match, before, after):
        raise HarnessError(
            f"--pattern found {match[1]!r}, which is only a part of the time that was printed; "
            "print one plain number, and if a comma or colon parts it from another, match that sign too"
        )
    unit = _UNIT_AFTER.match(after)
    if _RATE_AFTER.match(after) or (unit is None and _RATE_BEFORE.search(before)):
        raise HarnessError(f"--pattern found a rate in {match[0]!r}; a loss needs a time, so match one")
    unit = unit or _UNIT_BEFORE.search(before)
    printed, named = _MILLISECONDS[unit[1].casefold()] if unit else None, unit_of_group(pattern)
    if (scale := named or printed) is None:
        raise HarnessError(
            f"--pattern found {match[1]!r} with no unit beside it; if it is a time, end the name of its group with the "
            r"unit, as in (?P<latency_ms>[\d.]+)"
        )
    if unit and printed != scale:
        raise HarnessError(f"--pattern found {match[1]!r} in {unit[1]}, and its group names another unit; correct that")
    try:
        nanoseconds = float(match[1]) * 1e6 * scale
    except ValueError:
        nanoseconds = math.nan
    if not 1 <= nanoseconds < 2**62:
        raise HarnessError(f"--pattern found {match[1]!r}, which is not a positive time; put its group around one")
    return PrintedTime(round(nanoseconds), len(matches))


def _is_a_part(match: re.Match[str], before: str, after: str) -> bool:
    units = _SMALL_AFTER.match(after)
    return bool(
        _DIGITS_BEFORE.search(before)
        or _DIGITS_AFTER.match(after)
        or (units and (units[1] or _LARGE_BEFORE.search(before)))
        or (match.start() == match.start(1) and _JOINED_BEFORE.search(before))
        or (match.end() == match.end(1) and _JOINED_AFTER.match(after))
    )
