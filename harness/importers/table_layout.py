"""Which cells of a table are times, and of what: with a column for each scenario, a row for each, or one scenario."""

import re
from typing import NamedTuple

from harness.importers.headings import Heading, Role, parse_heading, unit_in_title
from harness.importers.numbers import Written, did_not_run, fold, parse_time, unit_named
from harness.importers.readings import UNNAMED, Unreadable, scenario_named, shipped_scenario, workload_named
from harness.importers.table_syntax import Row, Table
from harness.plan.model import Scenario

MAX_SCENARIOS = 100
TOO_MANY_SCENARIOS = f"it is over the limit of {MAX_SCENARIOS} scenarios; keep fewer"

_TOTAL = re.compile(
    r"\W*((geo(metric)?|arithmetic|harmonic|weighted|grand|overall)\W*)?"
    r"(average|avg|mean|median|total|sum|overall|min(imum)?|max(imum)?|st(an)?d(ard)?\W*d?ev(iation)?)"
    r"( loss| time)?( ?\(.*| (of|over|across) .*|\W*)"
)
_RAN = re.compile(r"\W*+(ok|pass(ed)?|success(ful)?|succeeded|done|completed?|finished|valid|unverified|0)?\W*")
# Columns that hold no times and need no warning.
_EXPECTED = ("derived", "unit", "status")
_PERCENT_OR_FACTOR = re.compile(r"[-+−]?[0-9.,]+ ?[%x×]")


class Entry(NamedTuple):
    line: int
    # None in a table with no column of models.
    workload: str | None
    scenario: Scenario
    text: str
    written: Written | None
    # From the header, the row or the words around the table.
    unit: float | None
    # What a column of statuses says of a test that did not succeed.
    failure: str | None


class Layout(NamedTuple):
    entries: list[Entry]
    # Rows and columns that are neither times nor computed from them.
    left_out: list[str]


def lay_out(table: Table) -> Layout:
    headings = [parse_heading(cell) for cell in table.header.cells]
    remarks = {row.line: " ".join(row.cells) for row in table.rows if _is_remark(row, table.header)}
    rows = [_whole(row, table.header) for row in table.rows if row.line not in remarks]
    if rows and (units := _units_row(rows[0])):
        headings = [each._replace(unit=unit or each.unit) for each, unit in zip(headings, units, strict=True)]
        rows = rows[1:]
    roles = [heading.role for heading in headings]
    by_scenario = roles.index("scenario") if "scenario" in roles and "time" in roles else None
    by_model = roles.index("model") if "model" in roles else _names(table, rows) if by_scenario is None else None
    keys = [index for index in (by_model, by_scenario) if index is not None]
    # A model may be called `sum`, so the reader is told.
    totals = [f"line {row.line} (a total)" for row in rows if _is_total(row, keys) and any(map(parse_time, row.cells))]
    rows = [row for row in rows if not _is_total(row, keys) and _is_named(row, keys)]
    if by_scenario is None:
        columns, unused = _time_columns(table.header, headings, rows, keys[0])
    elif roles.count("time") == 1:
        columns, unused = {roles.index("time"): UNNAMED}, []
    else:
        raise Unreadable(f"line {table.header.line} has several columns of times; keep one")
    shared_unit = headings[keys[0]].unit or unit_in_title(" ".join([table.words_above, *remarks.values()]))
    notes = [_unit_and_failure(row, roles) for row in rows]
    entries = [
        Entry(
            line,
            None if by_model is None else workload_named(cells[by_model]),
            scenario if by_scenario is None else scenario_named(cells[by_scenario]),
            cells[index],
            parse_time(cells[index]),
            row_unit or headings[index].unit or shared_unit,
            failure,
        )
        for (line, cells), (row_unit, failure) in zip(rows, notes, strict=True)
        for index, scenario in columns.items()
    ]
    return Layout(entries, [*unused, *totals, *(f"line {line}" for line in remarks)])


def _unit_and_failure(row: Row, roles: list[Role | None]) -> tuple[float | None, str | None]:
    unit, status = (row.cells[roles.index(role)] if role in roles else "" for role in ("unit", "status"))
    if not (unit_named(unit) or did_not_run(unit)):
        raise Unreadable(f"line {row.line} has the unit {unit!r:.60}, which is not of time; keep only times")
    return unit_named(unit), None if _RAN.fullmatch(fold(status).lower()) else status


def _is_remark(row: Row, header: Row) -> bool:
    """Words, such as a source under the table. A lone name is a model that has no times."""
    first, *others = filter(None, row.cells)
    is_prose = " " in first or first.endswith(":") or not first[0].isalnum()
    is_short = not others or len(row.cells) < len(header.cells)
    return is_prose and is_short and not any(map(parse_time, row.cells))


def _whole(row: Row, header: Row) -> Row:
    """With a cell too many or too few, times would land under the wrong scenarios."""
    width = len(header.cells)
    if any(row.cells[width:]):
        raise Unreadable(
            f"line {row.line} has more cells than the header; put quotes around a cell with a comma, or use semicolons"
        )
    if any(header.cells[len(row.cells) :]):
        raise Unreadable(f"line {row.line} has fewer cells than the header, so it may be cut off; give it every cell")
    return Row(row.line, (row.cells + [""] * width)[:width])


def _units_row(row: Row) -> list[float | None] | None:
    units = [unit_named(cell.strip("()[]")) for cell in row.cells]
    return units if any(units) and not any(map(parse_time, row.cells)) else None


def _names(table: Table, rows: list[Row]) -> int:
    """The first column of words, which may come after one of row numbers."""
    for index, heading in enumerate(table.header.cells):
        is_scenario = shipped_scenario(parse_heading(heading).name)
        if not is_scenario and any(row.cells[index] and not parse_time(row.cells[index]) for row in rows):
            return index
    raise Unreadable(f"line {table.header.line} has no column of models; add one, headed Model")


def _is_total(row: Row, keys: list[int]) -> bool:
    labels = [row.cells[keys[0]]] if all(row.cells[key] for key in keys) else row.cells
    return any(_TOTAL.fullmatch(label.lower()) for label in labels)


def _is_named(row: Row, keys: list[int]) -> bool:
    if all(row.cells[key] for key in keys):
        return True
    if any(map(parse_time, row.cells)):
        raise Unreadable(f"line {row.line} does not say what its times are of; fill in its name")
    return False


def _time_columns(
    header: Row, headings: list[Heading], rows: list[Row], by_model: int
) -> tuple[dict[int, Scenario], list[str]]:
    """By index, and the names of those that were left out."""
    cells = {index: [row.cells[index] for row in rows] for index in range(len(headings)) if index != by_model}
    times = {index: [time for time in map(parse_time, own) if time] for index, own in cells.items()}
    with_unit = {index for index, own in times.items() if headings[index].unit or any(time.unit for time in own)}
    columns: dict[int, Scenario] = {}
    unused = []
    for index, own in cells.items():
        name, role, _ = headings[index]
        # Beside columns that have a unit, bare numbers are something else, such as a count.
        has_times = bool(times[index]) and (index in with_unit or not with_unit)
        never_ran = all(map(did_not_run, own))
        if role is None and (has_times or never_ran or shipped_scenario(name)):
            columns[index] = scenario_named(name)
        elif role == "time" and has_times:
            columns[index] = UNNAMED
        elif has_times and index in with_unit and not name:
            raise Unreadable(f"column {index + 1} has times and no name; name its scenario on line {header.line}")
        elif index in with_unit or not (never_ran or role in _EXPECTED or any(map(_PERCENT_OR_FACTOR.match, own))):
            unused.append(f"column {name or index + 1}")
    _require_distinct(header, columns)
    return columns, unused


def _require_distinct(header: Row, columns: dict[int, Scenario]) -> None:
    if len(columns) > MAX_SCENARIOS:
        raise Unreadable(TOO_MANY_SCENARIOS)
    names = [scenario.name for scenario in columns.values()]
    for index, scenario in columns.items():
        if names.count(scenario.name) > 1 or (scenario is UNNAMED and len(columns) > 1):
            raise Unreadable(
                f"line {header.line} does not give {header.cells[index]!r} a scenario of its own; "
                "name each column of times after one scenario"
            )
