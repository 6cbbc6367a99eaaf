"""A table of times: a column for each scenario, a row for each scenario, or the times of one scenario."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from harness.plan.model import Scenario
from harness.results.foreign.headings import Heading, parse_heading, unit_in_title
from harness.results.foreign.numbers import Written, decimal_mark, parse_time, unit_named
from harness.results.foreign.readings import (
    UNNAMED,
    Reading,
    Readings,
    Unreadable,
    scenario_named,
    shipped_scenario,
    usable_time,
    workload_named,
)
from harness.results.foreign.table_syntax import Row, Table

MAX_SCENARIOS = 100
_TOTAL = re.compile(r"((geo(metric)?|arithmetic|grand)[ -]?)?(average|avg\.?|mean|median|total|sum)( loss| time)?:?")
_DERIVED = re.compile(r"[-+−]?[0-9.,]+ ?[%x×]")
_SECONDS = 1e3


class _Entry(NamedTuple):
    line: int
    # None in a table with no column of models.
    workload: str | None
    scenario: Scenario
    text: str
    written: Written | None
    # From the header or the title.
    unit: float | None


class _Read(NamedTuple):
    table: Table
    entries: list[_Entry]
    left_out: list[str]

    @property
    def name(self) -> str:
        return self.table.title or f"The table at line {self.table.header.line}"

    @property
    def has_models(self) -> bool:
        return self.entries[0].workload is not None


def read_tables(tables: list[Table], heading: str | None) -> Readings:
    """The one table of models, and beside it any that hold a single benchmark, like upstream's for MLPerf."""
    chosen = [table for table in tables if heading is None or _is_called(table, heading)]
    if tables and not chosen:
        raise Unreadable(f"no table stands under a heading with {heading!r}; choose among {_choices(tables)}")
    found = [read for table in chosen if _has_times(table) and (read := _read(table)).entries]
    if not found:
        raise Unreadable(
            "it holds no table of times; give one with a header like Model,Native,Same AZ and a row for each model"
        )
    if len(of_models := [read.table for read in found if read.has_models]) > 1:
        raise Unreadable(f"it holds several tables of models; add one of these to its name: {_choices(of_models)}")
    result = Readings("table", "reported_time", None, [])
    seen: dict[tuple[str, str], int] = {}
    for read in found:
        if not read.has_models:
            result.set_apart[read.name] = read.name
        if _lacks_units(read.entries):
            result.warnings["unit"] = (
                "The table gives no unit, so its times were read as seconds; no loss depends on that."
            )
        for entry, time in zip(read.entries, _times(read), strict=True):
            workload = entry.workload or read.name
            if (first := seen.setdefault((workload.casefold(), entry.scenario.name), entry.line)) != entry.line:
                raise Unreadable(f"lines {first} and {entry.line} both give a time for {workload}; keep one")
            result.readings.append(Reading(workload, entry.scenario, time))
    if len({reading.scenario.name for reading in result.readings}) > MAX_SCENARIOS:
        raise Unreadable(f"it is over the limit of {MAX_SCENARIOS} scenarios; keep fewer")
    if left_out := [name for read in found for name in read.left_out]:
        result.warnings["left-out"] = f"Left out, as they hold no times: {', '.join(left_out)}."
    return result


def _is_called(table: Table, heading: str) -> bool:
    return heading == f"L{table.header.line}" or (
        not re.fullmatch(r"L\d+", heading) and _anchor(heading) in _anchor(table.title)
    )


def _choices(tables: list[Table]) -> str:
    return ", ".join(f"#L{table.header.line}" + f" ({table.title})" * bool(table.title) for table in tables)


def _anchor(title: str) -> str:
    """As GitHub links to a heading."""
    return re.sub(r"[^\w -]", "", title.casefold()).replace(" ", "-")


def _has_times(table: Table) -> bool:
    """A README has tables of other things, such as each model's size."""
    headings = map(parse_heading, table.header.cells)
    if any(each.role == "time" or each.unit or shipped_scenario(each.name) for each in headings):
        return any(parse_time(cell) for row in table.rows for cell in row.cells)
    return any((time := parse_time(cell)) and time.unit for row in table.rows for cell in row.cells)


def _read(table: Table) -> _Read:
    headings = [parse_heading(cell) for cell in table.header.cells]
    rows = _full_rows(table)
    if rows and (units := _units_row(rows[0])):
        headings = [each._replace(unit=unit or each.unit) for each, unit in zip(headings, units, strict=True)]
        rows = rows[1:]
    roles = [heading.role for heading in headings]
    by_scenario = roles.index("scenario") if "scenario" in roles and "time" in roles else None
    by_model = roles.index("model") if "model" in roles else None
    if by_model is None and by_scenario is None:
        # The first column of names, which may come after one of row numbers.
        by_model = next(
            (i for i in range(len(roles)) if any(row.cells[i] and not parse_time(row.cells[i]) for row in rows)), 0
        )
    keys = [index for index in (by_model, by_scenario) if index is not None]
    rows = [row for row in rows if not _TOTAL.fullmatch(row.cells[keys[0]].lower())]
    left_out = [f"line {row.line}" for row in rows if sum(map(bool, row.cells)) == 1]
    rows = [row for row in rows if sum(map(bool, row.cells)) > 1]
    if by_scenario is None:
        columns, unused = _time_columns(table, headings, rows, keys[0])
    elif roles.count("time") == 1:
        columns, unused = {roles.index("time"): UNNAMED}, []
    else:
        raise Unreadable(f"line {table.header.line} has several columns of times; keep one")
    shared_unit = headings[keys[0]].unit or unit_in_title(table.title)

    def entries() -> Iterator[_Entry]:
        for line, cells in rows:
            if not all(cells[key] for key in keys):
                raise Unreadable(f"line {line} does not say what its times are of; fill in its name")
            for index, scenario in columns.items():
                yield _Entry(
                    line,
                    None if by_model is None else workload_named(cells[by_model]),
                    scenario if by_scenario is None else scenario_named(cells[by_scenario]),
                    cells[index],
                    parse_time(cells[index]),
                    headings[index].unit or shared_unit,
                )

    return _Read(table, list(entries()), [*unused, *left_out])


def _full_rows(table: Table) -> list[Row]:
    """With a cell too many or too few, times would land under the wrong scenarios."""
    width = len(table.header.cells)
    named = max(index for index, cell in enumerate(table.header.cells) if cell) + 1
    for line, cells in table.rows:
        if any(cells[width:]):
            raise Unreadable(
                f"line {line} has more cells than the header; put quotes around a cell with a comma, or use semicolons"
            )
        if len(cells) < named and sum(map(bool, cells)) > 1:
            raise Unreadable(f"line {line} has fewer cells than the header, so it may be cut off; give it every cell")
    return [Row(line, (cells + [""] * width)[:width]) for line, cells in table.rows]


def _units_row(row: Row) -> list[float | None] | None:
    units = [unit_named(cell.strip("()[]")) for cell in row.cells]
    return units if any(units) and not any(map(parse_time, row.cells)) else None


def _time_columns(
    table: Table, headings: list[Heading], rows: list[Row], by_model: int
) -> tuple[dict[int, Scenario], list[str]]:
    """By index, and the names of the columns that are neither times nor computed from them."""
    cells = {index: [row.cells[index] for row in rows] for index in range(len(headings)) if index != by_model}
    times = {index: [time for time in map(parse_time, own) if time] for index, own in cells.items()}
    in_cells = {index for index, own in times.items() if any(time.unit for time in own)}
    with_unit = in_cells | {index for index in cells if headings[index].unit}
    columns: dict[int, Scenario] = {}
    unused = []
    for index, own in cells.items():
        name, role, _ = headings[index]
        # Losses are computed again.
        if role == "derived" or (index not in in_cells and any(map(_DERIVED.match, own))):
            continue
        has_times = times[index] and (index in with_unit or not with_unit)
        if role is None and (has_times or shipped_scenario(name)):
            scenario = scenario_named(name)
        elif role == "time" and has_times:
            scenario = UNNAMED
        elif index in in_cells and not name:
            raise Unreadable(f"column {index + 1} has times and no name; name its scenario on line {table.header.line}")
        else:
            unused += [f"column {name or index + 1}"] * any(own)
            continue
        if columns and (
            scenario is UNNAMED or {scenario.name, UNNAMED.name} & {each.name for each in columns.values()}
        ):
            raise Unreadable(
                f"line {table.header.line} does not give {table.header.cells[index]!r} a scenario of its own; "
                "name each column of times after one scenario"
            )
        if len(columns) == MAX_SCENARIOS:
            raise Unreadable(f"it is over the limit of {MAX_SCENARIOS} scenarios; keep fewer")
        columns[index] = scenario
    return columns, unused


def _lacks_units(entries: list[_Entry]) -> bool:
    return not any(entry.unit or (entry.written and entry.written.unit) for entry in entries)


def _times(read: _Read) -> Iterator[float | str]:
    mark = decimal_mark((entry.written for entry in read.entries if entry.written), read.table.usual_decimal_mark)
    assumed = _SECONDS if _lacks_units(read.entries) else None
    for line, _, _, text, written, column_unit in read.entries:
        if written is None:
            if re.match(r"\W*[0-9]", text) and not text.startswith("#"):
                raise Unreadable(f"line {line} has {text!r:.60}, which is no time; write it like 41.15 s or 4.2 ms")
            yield f"the file gives {text!r:.200}" if text.strip("-\u2013\u2014") else "the file gives no time"
            continue
        if written.is_ambiguous and mark is None:
            raise Unreadable(
                f"line {line} has {text!r}, whose mark may be a decimal one or for thousands; leave out "
                "thousands marks, and write decimals with a point"
            )
        value = written.values[mark] if mark in written.values else next(iter(written.values.values()))
        unit = written.unit or column_unit or assumed
        if unit is None and value > 0:
            raise Unreadable(f"line {line} has {text!r} with no unit, where other times have one; add s or ms to it")
        yield usable_time(float(f"{value * (unit or 0):.15g}"), text)
