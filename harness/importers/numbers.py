"""Times as people write them in a table's cells."""

import functools
import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

from harness.plan.units import MILLISECONDS, UNIT

_DIGITS = r"[.,]?[0-9](?:[0-9.,'\u2019]| (?=[0-9]{3})){0,40}"
# A spreadsheet keeps a number as text behind an apostrophe, and a tool may add the spread.
_TIME = re.compile(
    rf"'?(?P<sign>[-+−\u2013]?) ?(?P<digits>{_DIGITS})(?P<exponent>e[-+]?[0-9]{{1,3}})?"
    rf"(?: ?(?:±|\+/-) ?{_DIGITS})? ?(?P<unit>{UNIT})?(?:(?<=[a-z])\.)?(?: ?(?:±|\+/-) ?{_DIGITS} ?(?:{UNIT}|%)?)?"
)
_DID_NOT_RUN = re.compile(r"\W*+(n/?a|nan|none|null|fail(ed)?|error|oom|timeout|crash(ed)?|skip(ped)?|unsupported)?\W*")
_RAISED = re.compile("[¹²³⁰-₉①-⑳]")
_SHAPES = {
    decimal: re.compile(rf"([0-9]*|[1-9][0-9]{{0,2}}([{group} '\u2019][0-9]{{3}})+)([{decimal}][0-9]*)?")
    for decimal, group in (".,", ",.")
}


class Written(NamedTuple):
    # By decimal mark. 1,234 has two values, 1,5 has one, and 15 has the same under both.
    values: dict[str, float]
    # In milliseconds.
    unit: float | None

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.values.values())) > 1


def fold(text: str) -> str:
    """Full-width digits, letters and brackets become plain ones, and the micro sign a mu."""
    # A footnote's mark would become one more digit.
    return unicodedata.normalize("NFKC", _RAISED.sub("^", text))


# A cell is looked at to find its table's layout, and again for its value.
@functools.lru_cache(maxsize=1 << 16)
def parse_time(text: str) -> Written | None:
    match = _TIME.fullmatch(fold(text).lower())
    if match is None:
        return None
    sign = "" if match["sign"] in ("", "+") else "-"
    values = {
        mark: float(sign + re.sub(rf"[^0-9{mark}]", "", match["digits"]).replace(",", ".") + (match["exponent"] or ""))
        for mark, shape in _SHAPES.items()
        if shape.fullmatch(match["digits"])
    }
    return Written(values, unit_named(match["unit"] or "")) if values else None


def did_not_run(text: str) -> bool:
    return bool(_DID_NOT_RUN.fullmatch(text.lower()))


def unit_named(text: str) -> float | None:
    return MILLISECONDS.get(fold(text).lower())


def decimal_mark(rows: Collection[list[Written]], usual: str) -> str | None:
    """The one that a table's numbers show, or else its format's usual one if that reads them all alike."""
    times = [time for row in rows for time in row]
    shown = {mark for time in times if len(time.values) == 1 for mark in time.values}
    if shown:
        return shown.pop() if len(shown) == 1 else None
    for row in rows:
        # Beside a model's 950 ms, its 1.234 ms may well be a thousand.
        hundreds = {time.unit for time in row if not time.is_ambiguous and 100 <= time.values[usual] < 1000}
        if any(time.is_ambiguous and time.unit in hundreds for time in row):
            return None
    # The usual mark is a decimal mark where it gives the smaller value.
    is_plain = all(abs(time.values[usual]) == min(map(abs, time.values.values())) for time in times)
    return usual if is_plain else None
