"""What the cells of a table's header mean."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from harness.importers.numbers import did_not_run, fold, parse_time, unit_named
from harness.importers.readings import shipped_scenario
from harness.plan.units import UNIT

Role = Literal["model", "scenario", "time", "unit", "status", "derived", "other"]

_ROLES: dict[Role, re.Pattern[str]] = {
    "model": re.compile(r"(model|workload|benchmark|test)s?([ _]?name)?|name"),
    "scenario": re.compile(r"(scenario|mode)s?"),
    "time": re.compile(r"((mean|avg|average|median|step|total|wall|run)[ _]?)*(times?|latency|duration|elapsed)?"),
    "unit": re.compile(r"(time[ _]?)?units?"),
    "status": re.compile(r"status|outcome"),
    "derived": re.compile(
        r".*(?<![a-z])(loss|overhead|slowdown|speed-?up|ratio|delta|diff|std|stdev|stddev|stderr)(?![a-z]).*"
        r"|change|difference|increase|error|.*(?<![0-9 ]) ?%\)?|%.*"
    ),
    "other": re.compile(
        r"#|no\.?|id|index|unnamed: \d+|batch([ _]?size)?|bs|date|year|notes?|comments?|iterations|runs"
        r"|(seq(uence)?[ _]?len(gth)?|param(eter)?s|size|mem(ory)?|tokens|steps|epochs|threads|gpus)( ?\(.*\))?"
    ),
}
# "+2 ms" names a sweep's scenario, and images/s a rate; neither gives a unit of time.
_UNIT_SUFFIX = re.compile(rf"(?:[(\[](?:in )?({UNIT})[)\]]|(?:^|(?<![0-9])[ _])(?:in )?({UNIT}))$", re.IGNORECASE)
_TIME_WORD = re.compile(r"[ _](time|latency)$", re.IGNORECASE)
RATE = re.compile(r"throughput|\w/s(ec)?\b|per sec|\b[fq]ps\b|higher is better", re.IGNORECASE)
_UNIT_IN_TITLE = re.compile(rf"[(\[]({UNIT})[)\]]|\bin ({UNIT})\b", re.IGNORECASE)


class Heading(NamedTuple):
    # Without its unit.
    name: str
    # None for a scenario's own column.
    role: Role | None
    unit: float | None


def parse_heading(text: str) -> Heading:
    text = fold(text)
    suffix = _UNIT_SUFFIX.search(text)
    name = text[: suffix.start()].rstrip(" ,_/") if suffix else text
    role = next((role for role, pattern in _ROLES.items() if pattern.fullmatch(name.lower())), None)
    unit = unit_named(suffix[1] or suffix[2]) if suffix else None
    return Heading(name if role else _TIME_WORD.sub("", name), role if text else "other", unit)


def unit_in_title(title: str) -> float | None:
    units = {unit_named(bracketed or worded) for bracketed, worded in _UNIT_IN_TITLE.findall(fold(title))}
    return units.pop() if len(units) == 1 and not RATE.search(title) else None


def is_header(cells: Sequence[str], above: Sequence[str] = ()) -> bool:
    """`above` is the header of the table that the row would otherwise belong to."""
    if sum(map(bool, cells)) < 2:
        return False
    # A model that is called `test` or `remote`, and has no time.
    if above and all(did_not_run(cell) for cell in cells[1:]):
        return False
    # A sweep's scenarios are named like times, but with a sign.
    if any(not cell.startswith("+") and parse_time(cell) for cell in cells):
        return False
    headings = [parse_heading(cell) for cell in cells if cell]
    if any(each.role in ("model", "scenario") for each in headings):
        return True
    # Under a column of scenarios, a row that names one is a cell with no time.
    if any(parse_heading(cell).role == "scenario" for cell in above):
        return False
    # A row of units has no name in it.
    return any(each.name and (each.role == "time" or shipped_scenario(each.name)) for each in headings)
