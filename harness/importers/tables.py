"""The times in a file's tables."""

import re
from collections import defaultdict
from collections.abc import Iterator

from harness.importers.headings import RATE, parse_heading
from harness.importers.numbers import Written, decimal_mark, parse_time
from harness.importers.readings import Reading, Readings, Unreadable, shipped_scenario, usable_time
from harness.importers.table_layout import MAX_SCENARIOS, TOO_MANY_SCENARIOS, Entry, Layout, lay_out
from harness.importers.table_syntax import Table


def read_tables(tables: list[Table], heading: str | None, unit: float | None = None) -> Readings:
    """The one table of models, and beside it any that hold a single benchmark, like upstream's for MLPerf."""
    found = _choose(tables, heading)
    result = Readings("table", "reported_time", None, [])
    result.device = "cpu" if all(_ran_on_a_cpu(table) for table, _ in found) else None
    spellings: dict[str, str] = {}
    lines: dict[tuple[str, str], int] = {}
    for table, (entries, _) in found:
        name = table.title or f"The table at line {table.header.line}"
        if entries[0].workload is None:
            result.set_apart[name] = name
        for entry, time in zip(entries, _times(table, entries, unit), strict=True):
            workload = spellings.setdefault((entry.workload or name).casefold(), entry.workload or name)
            if (first := lines.setdefault((workload, entry.scenario.name), entry.line)) != entry.line:
                of = entry.workload or entry.scenario.label
                raise Unreadable(f"lines {first} and {entry.line} both give a time for {of}; keep or rename one")
            result.readings.append(Reading(workload, entry.scenario, time))
    if len({scenario for _, scenario in lines}) > MAX_SCENARIOS:
        raise Unreadable(TOO_MANY_SCENARIOS)
    if left_out := [name for _, layout in found for name in layout.left_out]:
        result.warnings["left-out"] = f"Left out, as no scenario's times: {', '.join(left_out)}."
    return result


def _choose(tables: list[Table], heading: str | None) -> list[tuple[Table, Layout]]:
    chosen = [table for table in tables if heading is None or _is_called(table, heading)]
    if tables and not chosen:
        raise Unreadable(f"no table stands under a heading with {heading!r}; choose among {_choices(tables)}")
    chosen = list(filter(_has_times, chosen))
    if len(of_models := list(filter(_lists_models, chosen))) > 1:
        raise Unreadable(f"it holds several tables of models; add one of these to its name: {_choices(of_models)}")
    if found := [(table, layout) for table in chosen if (layout := lay_out(table)).entries]:
        return found
    raise Unreadable("it holds no table of times; give a header like Model,Native,Same AZ and rows like a,4.2 ms,1.5 s")


def _is_called(table: Table, heading: str) -> bool:
    if re.fullmatch(r"L\d+", heading):
        return heading == f"L{table.header.line}"
    return _anchor(heading) in _anchor(table.title)


def _anchor(title: str) -> str:
    """As GitHub links to a heading."""
    return re.sub(r"[^\w -]", "", title.casefold()).replace(" ", "-")


def _choices(tables: list[Table]) -> str:
    return ", ".join(f"#L{table.header.line}" + f" ({table.title})" * bool(table.title) for table in tables[:20])


def _has_times(table: Table) -> bool:
    """A README has tables of other things, such as each model's size."""
    headings = map(parse_heading, table.header.cells)
    says_so = any(each.role == "time" or each.unit or shipped_scenario(each.name) for each in headings)
    return any((time := parse_time(cell)) and (says_so or time.unit) for row in table.rows for cell in row.cells)


def _lists_models(table: Table) -> bool:
    roles = {parse_heading(cell).role for cell in table.header.cells}
    return "model" in roles or not roles >= {"scenario", "time"}


def _ran_on_a_cpu(table: Table) -> bool:
    """By its column of devices, which the harness's own CSV has."""
    by_heading = (dict(zip(map(str.lower, table.header.cells), row.cells, strict=False)) for row in table.rows)
    return all(row.get("device", "").lower() == "cpu" for row in by_heading)


def _lacks_units(entries: list[Entry]) -> bool:
    return not any(entry.unit or (entry.written and entry.written.unit) for entry in entries)


def _times(table: Table, entries: list[Entry], given_unit: float | None) -> Iterator[float | str]:
    by_model: dict[str | None, list[Written]] = defaultdict(list)
    for entry in entries:
        if entry.written:
            by_model[entry.workload].append(entry.written)
    mark = decimal_mark(by_model.values(), table.usual_decimal_mark)
    lacks_units = _lacks_units(entries)
    if lacks_units and (rate := RATE.search(" ".join([table.words_above, *table.header.cells]))):
        raise Unreadable(f"its numbers have no unit, and {rate[0]!r} suggests a rate; give times, with s or ms")
    for line, workload, _, text, written, column_unit, failure in entries:
        if failure:
            yield f"the file gives the status {failure!r:.200}"
            continue
        if written is None:
            if re.match(r"[^\w#]*\d", text):
                raise Unreadable(f"line {line} has {text!r:.60}, which is no time; write it like 41.15 s or 4.2 ms")
            yield f"the file gives {text!r:.200}" if text.strip("-\u2013\u2014") else "the file gives no time"
            continue
        if written.is_ambiguous and mark is None:
            raise Unreadable(
                f"line {line} has {text!r}, whose mark may be for decimals or for thousands; "
                "leave out a thousands mark, or add a 0 after the decimals"
            )
        value = written.values[mark] if mark in written.values else next(iter(written.values.values()))
        if not written.unit and (rate := RATE.search(workload or "")):
            raise Unreadable(f"line {line} has {text!r}, and {rate[0]!r} in its row suggests a rate; keep only times")
        unit = written.unit or column_unit or (given_unit if lacks_units else None)
        if unit is None and value > 0 and lacks_units:
            raise Unreadable(
                f"line {line} has {text!r} with no unit, so it may be a time or a rate; if these are times, "
                "give their unit in the header, or with --unit, as in --unit ms"
            )
        if unit is None and value > 0:
            raise Unreadable(f"line {line} has {text!r} with no unit, where other times have one; add s or ms to it")
        # Rounded, so that 41.15 s and 41150 ms are the same number.
        yield usable_time(float(f"{value * (unit or 0):.15g}"), text)
