"""Tells which tool wrote a file."""

import stat
from pathlib import Path

from harness.errors import UsageError
from harness.results.foreign import loadgen
from harness.results.foreign.readings import Readings, Unreadable
from harness.results.foreign.table_syntax import find_tables
from harness.results.foreign.tables import read_tables
from harness.results.foreign.torchbench import read_torchbench

# pytest-benchmark keeps every round's time, so its files can be large.
MAX_FILE_BYTES = 64 << 20
MAX_TABLE_BYTES = 1 << 20


def read_foreign(path: Path, heading: str | None = None) -> Readings:
    """`heading` chooses among a file's tables."""
    try:
        return _read(_text(path), path.suffix.lower(), heading)
    except Unreadable as error:
        raise UsageError(f"{path}: {error}") from error


def _read(text: str, suffix: str, heading: str | None) -> Readings:
    is_json = suffix == ".json" or text.lstrip().startswith("{")
    if is_json or loadgen.is_log(text):
        if heading is not None:
            raise Unreadable(f"it has no tables to choose among; leave out #{heading}")
        return read_torchbench(text) if is_json else loadgen.read_log(text)
    if len(text.encode()) > MAX_TABLE_BYTES:
        raise Unreadable(f"it is over the limit of {MAX_TABLE_BYTES >> 20} MiB for a table; keep only the times")
    return read_tables(find_tables(text), heading)


def _text(path: Path) -> str:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("it is not a plain file; save the results in one")
        if status.st_size > MAX_FILE_BYTES:
            raise Unreadable(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB; give only the results")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise Unreadable("it is not UTF-8 text; save it as UTF-8, and a workbook as CSV UTF-8") from error
    if not text.strip():
        raise Unreadable("it is empty; check that the tool finished")
    return text
