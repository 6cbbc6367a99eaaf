"""Reads a time or a rate from a program's output."""

import math
import re

from harness.errors import HarnessError
from harness.plan.patterns import REPORTED_TIME, Group
from harness.plan.units import MILLISECONDS_AFTER_A_TIME as _MILLISECONDS
from harness.plan.units import NAMED_RATES, UNIT, Unit, is_a_figure, unit_named
from harness.results.records import Figure

_CONTEXT_CHARACTERS = 40


def _any_unit(*named: str) -> str:
    """A regular expression for every spelling of those units."""
    scales = {_MILLISECONDS[name] for name in named}
    return f"(?:{'|'.join(name for name, scale in _MILLISECONDS.items() if scale in scales)})"


# In "latency=12 qps=80", the word after a number belongs to the next one.
_NO_LABEL = r"\b(?![ \t]*[=:][ \t]*[-+.0-9])"
# As in "12.5 ms", and in "latency (ns) : 12".
_TIME_AFTER = re.compile(rf"[ \t]*({UNIT}|(?-i:m|h)){_NO_LABEL}", re.IGNORECASE)
_TIME_BEFORE = re.compile(rf"(?:[(\[_]|\bin )({UNIT})[^\w\n]*\Z", re.IGNORECASE)
# As in "30 it/s", and in "Samples per second: 30".
_RATE = rf"([^\W\d_]*(?:/|[ _]per[ _])(?:{UNIT})|{'|'.join(NAMED_RATES)})"
_RATE_AFTER = re.compile(rf"[ \t]*{_RATE}{_NO_LABEL}", re.IGNORECASE)
_RATE_BEFORE = re.compile(rf"(?<![^\W\d_]){_RATE}[^\w\n]*\Z", re.IGNORECASE)
_ANOTHERS_UNIT = re.compile(rf"[0-9][ \t]*{_RATE}[^\w\n=:]*\Z", re.IGNORECASE)

# As in "1.8k tok/s".
_MULTIPLIER = re.compile(rf" ?([kKMGB]\b(?![/=:])|m +{_RATE})")
# What is left of "1,234.5", "2e-05" or "1m2.5s" on either side of a group that holds a part of it.
_DIGITS_BEFORE, _DIGITS_AFTER = re.compile(r"[0-9](\.|[eE][-+])?\Z"), re.compile(r"(\.|[eE][-+]?)?[0-9]")
_LARGE, _SMALL = rf" ?{_any_unit('h', 'min')} ?", rf" ?{_any_unit('min', 's')}\b"
_LARGE_BEFORE, _SMALL_AFTER = re.compile(rf"[1-9][0-9]*{_LARGE}\Z"), re.compile(rf"({_LARGE}[0-9.]+)*{_SMALL}")
# These signs also stand between fields, which a pattern shows by matching them.
_JOINED_BEFORE, _JOINED_AFTER = re.compile(r"[0-9][,:']\Z"), re.compile(r"[,:'][0-9]")


def figure_in(output: str, group: Group) -> tuple[Figure, int]:
    """Also how often it was printed. The last match counts, since programs print their result after their progress."""
    matches = [match for match in group.pattern.finditer(output) if match[group.number] is not None]
    if not matches:
        named = f" for {group.metric}" * (group.metric != REPORTED_TIME)
        raise HarnessError(f"the command's output does not match --pattern{named}; see its log")
    match = matches[-1]
    (start, end), text = match.span(group.number), match[group.number]
    before, after = output[max(start - _CONTEXT_CHARACTERS, 0) : start], output[end:]
    if _is_a_part(before, after, match.start() < start, end < match.end()):
        raise HarnessError(
            f"--pattern found {text!r}, which is only a part of the number that was printed; "
            "print one plain number, and if a comma or colon parts it from another, match that sign too"
        )
    unit = _unit_of(text, _units_beside(before, after), group.unit)
    try:
        value = float(text) * unit.scale
    except ValueError:
        value = math.nan
    if not is_a_figure(value):
        raise HarnessError(f"--pattern found {text!r}, which is not a positive time or rate; put its group around one")
    if unit.rate:
        return Figure([value], None, group.metric, "per_s", more_is_better=True, rate_unit=unit.rate), len(matches)
    return Figure([round(value * 1e6)], None, group.metric), len(matches)


def _units_beside(before: str, after: str) -> list[Unit]:
    """The one after the number comes first."""
    units: list[Unit | None] = []
    if rate := _RATE_AFTER.match(after):
        units.append(unit_named(rate[1]))
    elif time := _TIME_AFTER.match(after):
        units.append(Unit(_MILLISECONDS[time[1].casefold()]))
    if (label := _RATE_BEFORE.search(before) or _TIME_BEFORE.search(before)) and not _ANOTHERS_UNIT.search(before):
        units.append(unit_named(label[1]))
    return list(filter(None, units))


def _unit_of(text: str, printed: list[Unit], named: Unit | None) -> Unit:
    def kind(unit: Unit) -> object:
        return unit.scale, bool(unit.rate)

    if named:
        if agreeing := [each for each in printed if kind(each) == kind(named)] or [named] * (not printed):
            return agreeing[0]
        raise HarnessError(f"--pattern found {text!r} beside a unit, and its group names another unit; correct that")
    if len({*map(kind, printed)}) != 1:
        raise HarnessError(
            f"--pattern found {text!r} with {'two units' if printed else 'no unit'} beside it; end the name of its "
            r"group with the unit, as in (?P<latency_ms>[\d.]+) for a time or (?P<tokens_per_s>[\d.]+) for a rate"
        )
    return printed[0]


def _is_a_part(before: str, after: str, matches_before: bool, matches_after: bool) -> bool:
    units = _SMALL_AFTER.match(after)
    return bool(
        _DIGITS_BEFORE.search(before)
        or _DIGITS_AFTER.match(after)
        or _MULTIPLIER.match(after)
        or (units and (units[1] or _LARGE_BEFORE.search(before)))
        or (not matches_before and _JOINED_BEFORE.search(before))
        or (not matches_after and _JOINED_AFTER.match(after))
    )
