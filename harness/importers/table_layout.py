"""Which cells of a table are figures, and of what. Scenarios and figures may each be named by rows or by columns."""

from collections import Counter
from typing import NamedTuple

from harness.importers.headings import COUNTS, KEYS, TOTAL, Heading, bracketed_unit, parse_heading
from harness.importers.numbers import PERCENT_OR_FACTOR, did_not_run, fold, parse_number
from harness.importers.readings import UNNAMED, Unreadable, is_native, scenario_named, shipped_scenario, workload_named
from harness.importers.table_syntax import Row
from harness.plan.model import Scenario
from harness.plan.units import Unit, unit_named

Roles = list[str | None]
# The scenario and the figure that each names, by index.
Columns = dict[int, tuple[Scenario, str]]


class Entry(NamedTuple):
    line: int
    # Each is empty where the table does not name one.
    model: str
    figure: str
    scenario: Scenario
    text: str
    # Those of its row and its column, and the words that they stand among.
    units: set[Unit]
    words: str
    settings: dict[str, str]
    status: str


def lay_out(header: Row, rows: list[Row]) -> tuple[list[Entry], list[str]]:
    """With the rows and columns that are neither figures nor computed from them."""
    headings = [parse_heading(cell) for cell in header.cells]
    below = [unit_named(fold(cell).strip("()[]")) for cell in rows[0].cells]
    if any(below) and not any(parse_number(cell) or (cell.isalpha() and did_not_run(cell)) for cell in rows[0].cells):
        headings = [each._replace(unit=unit or each.unit) for each, unit in zip(headings, below, strict=True)]
        rows = rows[1:]
    roles = _roles(headings, rows)
    if not {*KEYS, "setting"} & set(roles):
        raise Unreadable(f"{header} has no column that names the rows; add one, headed Model or Metric")
    rows, left_out = _rows_of_figures(headings, roles, rows)
    columns, unused = _columns(header, headings, roles, rows)
    # A setting becomes a part of the name where a model has several values of it, such as two batch sizes.
    settings = {n: each.name.lower() for n, each in enumerate(headings) if roles[n] == "setting"}
    values = {n: {(_under("model", roles, row.cells), row.cells[n]) for row in rows if row.cells[n]} for n in settings}
    varied = [n for n in settings if len(values[n]) > len(dict(values[n]))]
    shared = {each.unit for each, role in zip(headings, roles, strict=True) if role in KEYS and each.unit}
    entries = []
    for line, cells in rows:
        model, scenario, metric, unit, status = (_under(role, roles, cells) for role in (*KEYS, "unit", "status"))
        if not (unit_named(unit) or did_not_run(unit)):
            raise Unreadable(f"line {line} has the unit {unit!r:.60}, which is of no time or rate; remove the row")
        label, bracketed = parse_heading(metric), bracketed_unit(model)
        name = ", ".join(filter(None, [workload_named(model), *(f"{settings[n]} {cells[n]}" for n in varied)]))
        stated = {setting: cells[n] for n, setting in settings.items() if cells[n]}
        for n, (own, of_column) in columns.items():
            given = unit_named(unit), label.unit, bracketed and unit_named(bracketed[1]), headings[n].unit
            units, words = set(filter(None, given)) or shared, f"{metric} {of_column or headings[n].figure}"
            figure, under = f"{label.label} {of_column}".strip(), scenario_named(scenario) if scenario else own
            entries.append(Entry(line, name, figure, under, cells[n], units, words, stated, status))
    return entries, [*unused, *left_out]


def _under(role: str, roles: Roles, cells: list[str]) -> str:
    return ", ".join(cell for own, cell in zip(roles, cells, strict=True) if own == role and cell)


def _roles(headings: list[Heading], rows: list[Row]) -> Roles:
    """By what the columns hold, where their headings do not say."""
    roles = ["model" if each.role == "scenario" else each.role for each in headings]
    words = {n: [row.cells[n] for row in rows if not parse_number(row.cells[n])] for n in range(len(roles))}
    by_column = [n for n in words if shipped_scenario(headings[n].scenario)]
    by_row = [n for n in words if any(map(is_native, words[n]))] + [n for n in words if headings[n].role == "scenario"]
    # The first column of words may come after one of row numbers.
    by_word = [n for n in words if n not in by_column and not all(map(did_not_run, words[n]))]
    if by_row and not by_column:
        roles[by_row[0]] = "scenario"
    elif by_word and not {*KEYS} & set(roles):
        roles[by_word[0]] = "model"
    for n in (n for n in words if roles[n] == "model" and "model" not in headings[n].name.lower()):
        if any(parse_heading(cell).figure and not TOTAL.fullmatch(cell) for cell in words[n]):
            roles[n] = "metric"
    return roles


def _rows_of_figures(headings: list[Heading], roles: Roles, rows: list[Row]) -> tuple[list[Row], list[str]]:
    keys = [index for index, role in enumerate(roles) if role in KEYS]
    kept, left_out, above = list[Row](), [], ""
    for line, cells in rows:
        # A model is often written only in the first of its rows.
        if keys[1:] and all(cells[key] for key in keys[1:]):
            above = cells[keys[0]] = cells[keys[0]] or above
        is_named, numbers = all(cells[key] for key in keys), list(filter(None, map(parse_number, cells)))
        label = parse_heading(metric := _under("metric", roles, cells))
        has_unit = label.unit or unit_named(_under("unit", roles, cells)) or any(each.unit for each in numbers)
        may_be_figure = numbers or label.figure or label.role or any(map(did_not_run, filter(None, cells)))
        if any(map(TOTAL.fullmatch, [cells[n] for n in keys if headings[n].role != "metric"] if is_named else cells)):
            # A model may be called `sum`, so the reader is told.
            left_out += [f"line {line} (a total)"] * bool(numbers)
        elif metric and not has_unit and (label.role in ("other", "setting", "derived") or not may_be_figure):
            left_out.append(f"line {line} ({metric})")
        elif is_named:
            kept.append(Row(line, cells))
        elif numbers:
            raise Unreadable(f"line {line} does not say what its times are of; fill in its name")
    return kept, left_out


def _columns(header: Row, headings: list[Heading], roles: Roles, rows: list[Row]) -> tuple[Columns, list[str]]:
    cells = {n: [row.cells[n] for row in rows] for n, role in enumerate(roles) if role not in (*KEYS, "setting")}
    numbers = {n: list(filter(None, map(parse_number, own))) for n, own in cells.items()}
    with_unit = {n for n in cells if headings[n].unit or any(each.unit for each in numbers[n])}
    by_row = "scenario" in roles
    # Beside columns that have a unit or name a figure, bare numbers are something else, such as a count.
    sure = with_unit | {n for n in cells if by_row and (headings[n].figure or roles[n] == "time")}
    columns, unused = dict[int, tuple[Scenario, Heading]](), []
    for n, own in cells.items():
        each, never_ran = headings[n], all(map(did_not_run, own))
        has_figures = numbers[n] and (n in sure or not sure)
        is_scenario = not by_row and each.scenario and not each.role
        if is_scenario and (has_figures or never_ran or shipped_scenario(each.scenario)):
            columns[n] = scenario_named(each.scenario), parse_heading(each.figure)._replace(unit=each.unit)
        elif each.role in COUNTS or (each.role in (None, "time") and (has_figures or (never_ran and each.unit))):
            columns[n] = UNNAMED, each
        elif n in with_unit and not each.name:
            raise Unreadable(f"column {n + 1} has times and no name; name its scenario on line {header.line}")
        elif not (never_ran or each.role in ("derived", "unit", "status") or any(map(PERCENT_OR_FACTOR.match, own))):
            unused.append(f"column {each.name or n + 1}")
    counts = Counter(scenario for scenario, each in columns.values() if each.role not in COUNTS)
    # "Time" or a unit names no figure, unless it tells one of a scenario's columns from another.
    is_plain = {n: counts[own] == 1 and (each.role == "time" or not each.name) for n, (own, each) in columns.items()}
    named = {n: (own, "" if is_plain[n] else each.label) for n, (own, each) in columns.items()}
    uses = Counter((scenario.name, figure.lower()) for scenario, figure in named.values())
    for n, (scenario, figure) in named.items():
        if uses[scenario.name, figure.lower()] > 1 or (scenario is UNNAMED and counts[UNNAMED] and len(counts) > 1):
            raise Unreadable(f"{header} does not give {header.cells[n]!r} a scenario of its own; name it after one")
    return named, unused
