"""Quantities as users write them. A number without its unit is refused, since 1 could be 1 ms or 1 s."""

import re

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
# tc reads "mbps" as bytes and most people read it as bits, so it is not accepted.
_BITS_PER_SECOND = {
    prefix + unit: scale
    for prefix, scale in {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}.items()
    for unit in ("bit", "bit/s")
}


def parse_seconds(text: object, what: str, example: str = "2ms") -> float:
    return _parse(text, _SECONDS, f"{what} needs a number and a unit (us, ms, s, m or h), such as {example!r}")


def unit_of_group(pattern: re.Pattern[str]) -> float | None:
    """In milliseconds, from the end of its group's name, as in (?P<latency_ms>...)."""
    name = next(iter(pattern.groupindex), "").casefold()
    if re.search(rf"(^|_)per_({UNIT})$", name):
        raise UsageError(f"--pattern names a rate, {name}; a loss needs a time, so match one")
    return MILLISECONDS.get(name.rpartition("_")[2])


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
