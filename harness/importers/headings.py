"""What the words of a table mean: those of its header, its rows' labels and its title."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.importers.numbers import did_not_run, fold, parse_number
from harness.importers.readings import shipped_scenario
from harness.plan.units import UNIT, Unit, unit_named

# Matched in this order, in lower case and with spaces for underscores.
_ROLES = {
    "model": r"(model|workload|benchmark|test|(test )?case)s?( ?name)?|name",
    "scenario": r"(scenario|mode|setup)s?",
    "metric": r"(metric|measure|measurement|figure|stat|statistic|percentile)s?( name)?",
    "setting": r"batch( ?size)?|bs|(max\w* )?(request )?concurrency|request rate.*|dtype|precision|size"
    r"|(seq|sequence|input|output|prompt) ?(len|length)|[io]sl",
    "time": r"((mean|avg|average|median|step|total|wall|run) ?)*(times?|latency|duration|elapsed)?|(value|result)s?",
    "unit": r"(time ?)?units?",
    "status": r"status|outcome",
    "failures": r"(request )?(failed|failures?|errors|error (?=r|c))( ?(requests?|rate|count))*( ?\(?%\)?|/s)?",
    "successes": r"(successful|completed|success (?=r))( ?(requests|rate))?( ?\(?%\)?)?|request count.*",
    "derived": r".*(?<![a-z])(loss|overhead|slowdown|speed-?up|ratio|delta|diff|std(ev|dev|err)?)(?![a-z]).*|min|max"
    r"|((added|own|max) )?rtt|change|difference|increase|drop|error|.*(?<![0-9 ]) ?%\)?|[%δ±].*|.*(/|vs\.?) ?native.*",
    "other": r"#|no\.?|id|index|unnamed: \d+|date|year|notes?|comments?|iterations|runs"
    r"|(param(eter)?s|((peak|gpu) )*mem(ory)?|(\w+ )*(tokens|requests|count|accuracy)|steps|epochs|threads|gpus)"
    r"( ?\(.*\))?|.*\(([kmgt]i?b|w|tokens|requests)\)",
}
KEYS, COUNTS = ("model", "scenario", "metric"), ("failures", "successes")
_ROLE = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in _ROLES.items()))
_TIMES = r"time to first token|time per output token|times?|latency|duration|elapsed|ttft|tpot|itl|e2el"
_NOUNS = rf"{_TIMES}|throughput|tps|prefill|decode|mean|avg|average|median|p(50|75|9[059](\.9)?)"
_KINDS = r"step|total|wall|run|load|start-?up|e2e|request|output|(per-|inter-)?token"
_FIGURE = re.compile(rf"(?i)(?:^|[ _,(]{{1,3}})(?:(?:{_NOUNS}|{_KINDS})[ _,()]{{0,3}}){{0,5}}(?:{_NOUNS})\)?$")
# In "Time/s" nothing is counted, and "+2 ms" names a sweep's scenario. "TTFT min" and "Batch / s" are no times.
_COUNTED = r"(?!errors|failures)[a-z]*s|sec|t|tok|token|img|it|iter|req|[kmgt]i?b"
_RATE_UNIT = rf"[a-z]+[ _]per[ _][a-z]+|(?:{_COUNTED}) ?/ ?[a-z/]+|[fqr]ps"
_TIME_UNIT = rf"(?!(?:^|(?<=(?:ttft|tpot|e2el|ency).)|(?<=itl.))min$|(?<=/ )(?<!time / )s)(?:{UNIT})"
_LAST_WORDS = re.compile(rf"(?i)(?:^|(?:(?<![0-9])|(?<=p[0-9]{{2}}))[ _])(?:in )?({_RATE_UNIT}|{_TIME_UNIT})$")
_BRACKETED = re.compile(r"(?i)(?:(?<=[(\[])|[,;] ?)(?:in )?([^,;()\[\]]{1,40})(?=[)\]]|[,;][^(\[]{0,60}[)\]])")
TOTAL = re.compile(
    r"(?i)\W*((geo(metric)?|arithmetic|harmonic|weighted|grand|overall)\W*)?(overhead|slowdown|speed-?up|ratio|delta|"
    r"average|avg|mean|median|total|sum|overall|min(imum)?|max(imum)?|st(an)?d(ard)?\W*d?ev(iation)?)"
    r"( loss| time)?( ?\(.*| (of|over|across|vs\.?) .*|\W*)"
)
TIME = re.compile(rf"(?i)(?<![a-z])({_TIMES}|lower is better)(?![a-z])")
RATE = re.compile(r"(?i)throughput|goodput|bandwidth|\w ?/ ?s(ec)?\b|per sec|\b[fqrt]ps\b|higher is better")


class Heading(NamedTuple):
    # The name is without the unit. One of a scenario or a figure has no role.
    name: str
    role: str | None
    unit: Unit | None
    # Of "Native TTFT p99", the first word and the other two.
    scenario: str
    figure: str

    @property
    def label(self) -> str:
        """A throughput may be given both in requests and in tokens."""
        rate = self.unit and self.unit.rate
        return f"{self.name} ({rate})" if self.name and rate else self.name or rate or ""


@functools.lru_cache(maxsize=4096)
def parse_heading(text: str) -> Heading:
    name = fold(text).strip(" :↑↓")
    match = bracketed_unit(name) or _LAST_WORDS.search(name)
    if (unit := unit_named(match[1]) if match else None) and match:
        name = re.sub(r" ?[(\[][)\]]|(?<=[(\[])[,;] ?", "", name[: match.start()] + name[match.end() :]).strip(" ,_/")
    known = _ROLE.fullmatch(name.lower().replace("_", " ") if text else "#")
    # "Requests" is a count, and "Requests (req/s)" a figure.
    role = known.lastgroup if known and not (unit and known.lastgroup == "other") else None
    scenario = _FIGURE.sub("", name)
    return Heading(name, role, unit, scenario, re.sub(r"[ _,()]+", " ", name[len(scenario) :]).strip())


def bracketed_unit(text: str) -> re.Match[str] | None:
    """As in "(ms)" or "(mean, ms)". Beside another unit, "min" is a minimum."""
    matches = (match for match in _BRACKETED.finditer(fold(text)) if unit_named(match[1]))
    return min(matches, key=lambda match: match[1] == "min", default=None)


def unit_in_title(title: str) -> Unit | None:
    written = re.findall(r"(?i)(?:[(\[](?=[\w/ ]+[)\]])|\bin )(\w+ per \w+|[\w/]+)(?![\w/-]| \d)", fold(title))
    units = set(map(unit_named, written)) - {None}
    return units.pop() if len(units) == 1 else None


def is_header(cells: Sequence[str], above: Sequence[str] = ()) -> bool:
    """`above` is the header of the table that the row would otherwise belong to."""
    # A sweep's scenarios are named like times, but with a sign.
    if sum(map(bool, cells)) < 2 or any(not cell.startswith("+") and parse_number(cell) for cell in cells):
        return False
    # A model that is called `test` or `remote`, and has no time.
    if above and all(did_not_run(cell) or cell[0].isdigit() for cell in cells[1:]):
        return False
    headings = [each for each in map(parse_heading, cells) if each.name]
    # Under a column of scenarios or metrics, a row that names one is a cell with no time.
    if any(parse_heading(cell).role in KEYS[1:] for cell in above):
        return any(each.role in KEYS for each in headings)
    return any(h.role in KEYS or shipped_scenario(h.scenario) or not h.scenario or TIME.match(h.name) for h in headings)
