"""Tells which tool wrote a file."""

from pathlib import Path

from harness.errors import UsageError
from harness.importers import loadgen
from harness.importers.json_files import read_json
from harness.importers.own_csv import is_own, read_own
from harness.importers.readings import Readings, Unreadable
from harness.importers.table_syntax import find_tables
from harness.importers.tables import read_tables
from harness.plan.files import read_text
from harness.plan.units import Unit, unit_named

# pytest-benchmark keeps every round's time, so its files can be large.
MAX_FILE_BYTES = 64 << 20
MAX_TABLE_BYTES = 1 << 20


def import_results(path: Path, heading: str | None = None, unit: str | None = None) -> Readings:
    """`heading` chooses among a file's tables, and `unit` is for a table that has none."""
    if (parsed := unit_named(unit or "")) is None and unit is not None:
        raise UsageError(f"--unit {unit!r} is no unit of a time or a rate; give one like ms, s or images/s")
    try:
        return _read(read_text(path, MAX_FILE_BYTES), path.suffix.lower(), heading, parsed)
    except Unreadable as error:
        raise UsageError(f"{path}: {error}") from error


def _read(text: str, suffix: str, heading: str | None, unit: Unit | None) -> Readings:
    if not text.strip():
        raise Unreadable("it is empty; check that the tool finished")
    is_json = suffix == ".json" or text.lstrip().startswith("{")
    if is_json or loadgen.is_log(text):
        if heading is not None:
            raise Unreadable(f"it has no tables to choose among; leave out #{heading}")
        return read_json(text) if is_json else loadgen.read_log(text)
    if len(text.encode()) > MAX_TABLE_BYTES:
        raise Unreadable(f"it is over the limit of {MAX_TABLE_BYTES >> 20} MiB for a table; keep only the times")
    tables = find_tables(text)
    return read_own(tables[0]) if len(tables) == 1 and is_own(tables[0]) else read_tables(tables, heading, unit)
