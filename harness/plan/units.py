"""Quantities as users write them. A number without its unit is refused, since 1 could be 1 ms or 1 s."""

import re
from typing import NamedTuple

from harness.errors import UsageError

_QUANTITY = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+)\s*(\S+)\s*")
# In lower case. Case folding and NFKC both turn the micro sign into this Greek mu.
MILLISECONDS = {
    name: scale
    for names, scale in {
        "ns nsec nsecs nanosecond nanoseconds": 1e-6,
        "us μs usec usecs microsecond microseconds": 1e-3,
        "ms msec msecs millis millisecond milliseconds": 1.0,
        "s sec secs second seconds": 1e3,
        "min mins minute minutes": 6e4,
        "hr hrs hour hours": 3.6e6,
    }.items()
    for name in names.split()
}
# For regular expressions.
UNIT = "|".join(sorted(MILLISECONDS, key=len, reverse=True))
# Straight after a time, these letters can mean nothing else.
MILLISECONDS_AFTER_A_TIME = MILLISECONDS | {"m": MILLISECONDS["min"], "h": MILLISECONDS["hour"]}
_SECONDS = {name: scale / 1e3 for name, scale in MILLISECONDS_AFTER_A_TIME.items()}
_PER = r"(?: ?/ ?|(?:^|[ _])per[ _])"
_TIME_UNIT = re.compile(rf"({UNIT})(?:{_PER}(?!(?:{UNIT})$)[^\W\d_]+)?", re.IGNORECASE)
# Seconds in a second, as of audio, may be better high or low.
_RATE_UNIT = re.compile(rf"(?!(?:{UNIT}){_PER})([^\W\d_]*){_PER}({UNIT})(/user|/gpu)?", re.IGNORECASE)
NAMED_RATES = {"fps": "frames/s", "qps": "queries/s", "rps": "requests/s", "hz": "1/s"}
# tc reads "mbps" as bytes and most people read it as bits, so it is not accepted.
_BITS_PER_SECOND = {
    prefix + unit: scale
    for prefix, scale in {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}.items()
    for unit in ("bit", "bit/s")
}


class Unit(NamedTuple):
    """Of a time or a rate."""

    # To milliseconds, or for a rate to its items a second.
    scale: float
    # Such as "tok/s". None for a time.
    rate: str | None = None


def unit_named(text: str) -> Unit | None:
    """As in "ms", "ms/token", "tok/s", "requests per minute", "tokens_per_s" or "fps"."""
    # A pattern that ignores case takes the Turkish letters for an i, and case folding does not.
    text = text.strip().replace("\u0130", "I").replace("\u0131", "i")
    if time := _TIME_UNIT.fullmatch(text):
        return Unit(MILLISECONDS[time[1].casefold()])
    if rate := _RATE_UNIT.fullmatch(text):
        return Unit(1e3 / MILLISECONDS[rate[2].casefold()], f"{rate[1] or 1}/s{rate[3] or ''}")
    return Unit(1.0, name) if (name := NAMED_RATES.get(text.casefold())) else None


def is_a_figure(value: float) -> bool:
    """In milliseconds or items a second: as a time, a nanosecond to thirty years. No ratio of two such overflows."""
    return 1e-6 <= value <= 1e12


def parse_seconds(text: object, what: str, example: str = "2ms") -> float:
    return _parse(text, _SECONDS, f"{what} needs a number and a unit (us, ms, s, m or h), such as {example!r}")


def parse_bit_rate(text: object, what: str) -> float:
    return _parse(text, _BITS_PER_SECOND, f"{what} needs a number and a unit (kbit, mbit or gbit), such as '10gbit'")


def parse_bytes(text: object, what: str) -> int:
    units = {"k": 2.0**10, "m": 2.0**20, "g": 2.0**30}
    return int(_parse(text, units, f"{what} needs a number and a unit (k, m or g), such as '16g'"))


def parse_fraction(text: object, what: str) -> float:
    return _parse(text, {"%": 0.01}, f"{what} needs a number and a percent sign, such as '2%'")


def _parse(text: object, units: dict[str, float], expectation: str) -> float:
    match = _QUANTITY.fullmatch(str(text).casefold())
    if match is None or match[2] not in units:
        raise UsageError(f"{expectation}, not {text!r}")
    return float(match[1]) * units[match[2]]
