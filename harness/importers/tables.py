"""The figures in a file's tables."""

import re
from collections.abc import Iterator

from harness.importers.headings import COUNTS, RATE, TIME, is_header, parse_heading, unit_in_title
from harness.importers.numbers import AMBIGUOUS, decimal_mark, parse_number, status_failure, whole_number
from harness.importers.readings import Measure, Reading, Readings, Unreadable, is_native, one_each, usable
from harness.importers.table_layout import Entry, lay_out
from harness.importers.table_syntax import Table
from harness.plan.measures import figure_row
from harness.plan.units import Unit

_EXAMPLE = "give a header like Model,Native,Same AZ and rows like a,4.2 ms,1.5 s"
_NO_UNIT = "no unit; add (ms), (tok/s) or the like to its row or column or, if the table has none, give it with --unit"


def read_tables(tables: list[Table], heading: str | None, unit: Unit | None = None) -> Readings:
    """The one table of models, and beside it any that hold a single benchmark, like upstream's for MLPerf."""
    chosen = [table for table in tables if heading is None or table.is_called(heading)]
    if tables and not chosen:
        raise Unreadable(f"no table stands under a heading with {heading!r}; choose among {_choices(tables)}")
    laid_out = [(table, *lay_out(table.header, table.parts()[0])) for table in chosen if not _lack(table)]
    if not (found := [(table, own, rest) for table, cells, rest in laid_out if (own := _without_counts(cells))]):
        seen = "; ".join(f"{each.header} has {_lack(each) or 'no time or rate below it'}" for each in chosen[:4])
        raise Unreadable(f"{seen or 'no line has a heading such as Model, Metric or Native'}; {_EXAMPLE}")
    if len(of_models := [table for table, entries, _ in found if entries[0].model]) > 1:
        raise Unreadable(f"it holds several tables of models; add one of these to its name: {_choices(of_models)}")
    result, left_out = Readings("table", "reported_time", None, []), []
    for table, entries, unused in found:
        title, remarks = table.title or f"The table at line {table.header.line}", table.parts()[1]
        words = " ".join([table.words_above, *(cell for row in remarks for cell in row.cells)])
        benchmark = title * (not entries[0].model and (len(found) > 1 or not any(each.figure for each in entries)))
        result.readings += (readings := list(_readings(entries, benchmark, words, table.usual_decimal_mark, unit)))
        result.set_apart |= {each.workload: title for each in readings if benchmark}
        left_out += [*unused, *(f"line {row.line}" for row in remarks)]
    if left_out:
        result.warnings["left-out"] = f"Left out, as no scenario's times or rates: {', '.join(left_out)}."
    result.readings = one_each(result.readings)
    return result


def _choices(tables: list[Table]) -> str:
    return ", ".join(f"#L{table.header.line}" + f" ({table.title})" * bool(table.title) for table in tables[:20])


def _lack(table: Table) -> str | None:
    """A README has tables of other things, such as each model's size."""
    cells, headings = [cell for row in table.rows for cell in row.cells], list(map(parse_heading, table.header.cells))
    if not (numbers := list(filter(None, map(parse_number, cells)))):
        return "no time or rate below it"
    has_native = any(map(is_native, [*(each.scenario for each in headings), *cells]))
    if not ((is_headed := is_header(table.header.cells)) or has_native):
        return "no heading such as Model, Metric or Native"
    says_so = any(each.unit or each.figure or each.role in ("time", "metric", "unit") for each in headings)
    return None if says_so or (is_headed and has_native) or any(each.unit for each in numbers) else "no unit"


def _without_counts(entries: list[Entry]) -> list[Entry]:
    """A request that fails is often quick, and it lightens the load on the others."""
    firsts: dict[tuple[str, str], str] = {}
    for line, model, figure, _, text, *_ in entries:
        role, first = parse_heading(figure).role, firsts.setdefault((model, figure), text)
        if (role == "failures" and re.match(r"[0.,]*[1-9]", text)) or (role == "successes" and text != first):
            raise Unreadable(f"line {line} has {figure} {text}, so requests failed or differ; compare whole tests")
    return [each for each in entries if parse_heading(each.figure).role not in COUNTS]


def _readings(entries: list[Entry], benchmark: str, title: str, usual: str, given: Unit | None) -> Iterator[Reading]:
    numbers = [(each.model + each.figure, parse_number(each.text)) for each in entries]
    mark = decimal_mark(numbers, usual)
    has_units = any(each.units for each in entries) or any(number and number.unit for _, number in numbers)
    # A title cannot speak for some of several figures.
    shared = (None if entries[0].figure else unit_in_title(title)) if has_units else unit_in_title(title) or given
    for entry in entries:
        (value, rate), of = _value(entry, mark, shared, title), entry.model or benchmark
        name = figure_row(of, entry.figure) if of and entry.figure else of or entry.figure
        metric = re.sub(r"\W+", "_", entry.figure.lower()).strip("_") or f"reported_{'rate' if rate else 'time'}"
        at_once = next((whole_number(text) for name, text in entry.settings.items() if "concurrency" in name), None)
        reading = Reading(name, entry.scenario, value, measure=Measure(metric, None), rate_unit=rate, line=entry.line)
        yield reading._replace(figure_of=(entry.figure and of) or None, concurrency=at_once, identity=entry.settings)


def _value(entry: Entry, mark: str | None, shared: Unit | None, title: str) -> tuple[float | str, str | None]:
    """With its unit, if it is a rate."""
    text, written, has = entry.text, parse_number(entry.text), f"line {entry.line} has {entry.text!r:.60}"
    unit, *others = [written.unit] if written and written.unit else entry.units or [shared or Unit(0)]
    if failure := status_failure(entry.status):
        return failure, unit.rate
    if written is None:
        if re.match(r"[^\w#]*\d", text):
            raise Unreadable(f"{has}, which is no time or rate; write it like 41.15 s, 4.2 ms or 200 tok/s")
        return f"the file gives {text!r:.200}" if text.strip("-\u2013\u2014") else "the file gives no time", unit.rate
    if (value := written.value(mark)) is None:
        raise Unreadable(f"{has}, {AMBIGUOUS}")
    if value > 0 and (others or not unit.scale):
        raise Unreadable(f"{has} with {'two units, of its row and its column; keep one' if others else _NO_UNIT}")
    # The nearest words decide. Those of a model's name can only warn of a rate.
    said = RATE.search(f"{entry.model} {entry.words}") or TIME.search(entry.words)
    said = said or (None if entry.units else RATE.search(title) or TIME.search(title))
    if value > 0 and said and not written.unit and (said.re is RATE) != bool(unit.rate):
        raise Unreadable(f"{has}, and {said[0]!r} suggests a {'time' if unit.rate else 'rate'}; give the cell a unit")
    # Rounded, so that 41.15 s and 41150 ms are the same number.
    return usable(float(f"{value * unit.scale:.15g}"), text, unit.rate), unit.rate
