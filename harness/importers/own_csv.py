"""The CSV that `harness report` writes, also after a spreadsheet has saved it again."""

import re
from collections import defaultdict

from harness.importers.numbers import AMBIGUOUS, decimal_mark, parse_number, status_failure, whole_number
from harness.importers.readings import Measure, Reading, Readings, Unreadable, one_each, scenario_named, usable
from harness.importers.table_syntax import Table
from harness.plan import measures

# What was put before a name that a spreadsheet would run as a formula.
_GUARD = re.compile(r"^'(?=[-+=@])")


def is_own(table: Table) -> bool:
    names = set(_names(table))
    return names >= {"workload", "scenario", "time_ms"} and bool(names & {"metric", "loss_pct"})


def _names(table: Table) -> list[str]:
    return [cell.lower().replace(" ", "_") for cell in table.header.cells]


def read_own(table: Table) -> Readings:
    names = _names(table)
    if "tenant" in names:
        raise Unreadable("it is from a run of share, whose losses are not those of its times; give the run's folder")
    rows = {
        row.line: defaultdict(str, zip(names, (_GUARD.sub("", cell) for cell in row.cells), strict=True))
        for row in table.parts()[0]
    }
    if not rows:
        raise Unreadable("it has a header and no rows; write the report again")
    # Releases before rates have no `value`.
    column = "value" if "value" in names else "time_ms"
    mark = decimal_mark(
        [(row["workload"], parse_number(row[column])) for row in rows.values()], table.usual_decimal_mark
    )
    figures = defaultdict(set)
    for row in rows.values():
        figures[row["workload"]].add((row["metric"], row["statistic"]))
    found = Readings("table", "reported_time", None, [])
    for line, row in rows.items():
        rate_unit = row["unit"] if column == "value" and row["unit"] != "ms" else None
        if not (row["workload"] and row["scenario"] and (rate_unit is None or "/s" in rate_unit)):
            raise Unreadable(f"line {line} lacks its workload, its scenario or its unit; give the file unedited")
        concurrency = whole_number(row["concurrency"])
        name = caption = measures.at_concurrency(row["workload"], concurrency)
        if len(figures[row["workload"]]) > 1:
            measure = measures.Measure(row["metric"], row["statistic"])
            name = measures.figure_row(
                caption, measures.serving_label(measure, bool(rate_unit) or not row["statistic"])
            )
            found.set_apart[name] = caption
        found.readings.append(
            Reading(
                name,
                scenario_named(row["scenario"]),
                status_failure(row["status"]) or _value(row[column], line, mark, rate_unit),
                measure=Measure(row["metric"] or found.metric, row["statistic"] or None),
                rate_unit=rate_unit,
                figure_of=row["workload"] if name != row["workload"] else None,
                concurrency=concurrency,
                line=line,
            )
        )
    found.readings = one_each(found.readings)
    found.device = "cpu" if all(row["device"] == "cpu" for row in rows.values()) else None
    return found


def _value(text: str, line: int, mark: str | None, rate_unit: str | None) -> float | str:
    written = parse_number(text)
    if written is None or written.unit:
        return f"the file gives {text!r:.200}" if text else "the file gives no figure"
    if (value := written.value(mark)) is None:
        raise Unreadable(f"line {line} has {text!r}, {AMBIGUOUS}")
    return usable(value, text, rate_unit)
