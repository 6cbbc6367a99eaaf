"""Times and rates as people write them in a table's cells."""

import functools
import re
import unicodedata
from typing import NamedTuple

from harness.plan.units import Unit, unit_named

AMBIGUOUS = "whose mark may be for decimals or for thousands; leave out a thousands mark, or add a 0 to the decimals"
PERCENT_OR_FACTOR = re.compile(r"[-+−]?[0-9.,]+ ?[%x×]")
_DIGITS = r"[.,]?[0-9](?:[0-9.,'\u2019]| (?=[0-9]{3})){0,40}"
_SPREAD, _WORDS = rf"(?: ?(?:±|\+/?-) ?{_DIGITS})", r"(?:[^\W\d]|/)[\w/ ]{0,40}?"
# A spreadsheet keeps a number as text behind an apostrophe. A spread or a loss beside it is passed over.
_NUMBER = re.compile(
    rf"'?(?P<sign>[-+−\u2013]?) ?(?P<digits>{_DIGITS})(?P<exponent>[eE][-+]?[0-9]{{1,3}})?{_SPREAD}? ?"
    rf"(?:(?P<unit>{_WORDS})\.?)?(?:{_SPREAD} ?(?:{_WORDS}|%)?)?(?: ?\({PERCENT_OR_FACTOR.pattern}\))?"
)
_DID_NOT_RUN = re.compile(r"\W*+(n/?a|nan|none|null|fail(ed)?|error|oom|timeout|crash(ed)?|skip(ped)?|unsupported)?\W*")
_RAN = re.compile(r"\W*+(ok|pass(ed)?|success(ful)?|succeeded|done|completed?|finished|valid|unverified|0)?\W*")
_RAISED = re.compile("[¹²³⁰-₉①-⑳]")
_SHAPES = {
    decimal: re.compile(rf"([0-9]*|[1-9][0-9]{{0,2}}([{group} '\u2019][0-9]{{3}})+)([{decimal}][0-9]*)?")
    for decimal, group in (".,", ",.")
}


class Written(NamedTuple):
    # By decimal mark. 1,234 has two values, 1,5 has one, and 15 has the same under both.
    values: dict[str, float]
    unit: Unit | None

    def value(self, mark: str | None = None) -> float | None:
        """None where that depends on a decimal mark which is not known."""
        return min(self.values.values()) if len(set(self.values.values())) == 1 else self.values.get(mark or "")


def fold(text: str) -> str:
    """Full-width digits, letters and brackets become plain ones, and the micro sign a mu."""
    # A footnote's mark would become one more digit.
    return unicodedata.normalize("NFKC", _RAISED.sub("^", text))


# A cell is looked at to find its table's layout, and again for its value.
@functools.lru_cache(maxsize=1 << 16)
def parse_number(text: str) -> Written | None:
    match = _NUMBER.fullmatch(fold(text))
    if match is None or (match["unit"] and not unit_named(match["unit"])):
        return None
    sign = "" if match["sign"] in ("", "+") else "-"
    values = {
        mark: float(sign + re.sub(rf"[^0-9{mark}]", "", match["digits"]).replace(",", ".") + (match["exponent"] or ""))
        for mark, shape in _SHAPES.items()
        if shape.fullmatch(match["digits"])
    }
    return Written(values, unit_named(match["unit"] or "")) if values else None


def whole_number(text: str) -> int | None:
    """pandas writes 8.0 in a column that has gaps."""
    return int(match[1]) if (match := re.fullmatch(r"([0-9]{1,9})([.,]0)?", text)) else None


def did_not_run(text: str) -> bool:
    return bool(_DID_NOT_RUN.fullmatch(text.lower()))


def status_failure(status: str) -> str | None:
    return None if _RAN.fullmatch(fold(status).lower()) else f"the file gives the status {status!r:.200}"


def decimal_mark(by_row: list[tuple[str, Written | None]], usual: str) -> str | None:
    """The one that a table's numbers show, or else its format's usual one if that reads them all alike."""
    numbers = [(row, each) for row, each in by_row if each]
    if shown := {mark for _, each in numbers if len(each.values) == 1 for mark in each.values}:
        return shown.pop() if len(shown) == 1 else None
    ambiguous = [(row, each) for row, each in numbers if each.value() is None]
    # Beside a model's 950 ms, its 1.234 ms may well be a thousand.
    hundreds = {(row, each.unit) for row, each in numbers if 100 <= (each.value() or 0) < 1000}
    # The usual mark is a decimal mark where it gives the smaller value.
    is_plain = all(each.values[usual] == min(each.values.values(), key=abs) for _, each in ambiguous)
    return usual if is_plain and hundreds.isdisjoint((row, each.unit) for row, each in ambiguous) else None
