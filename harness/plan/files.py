"""Finds and reads the files that describe a run."""

import difflib
import io
import os
import stat
from collections.abc import Iterable
from pathlib import Path

import msgspec

from harness.errors import UsageError

SHIPPED = Path(__file__).with_name("shipped")
MAX_FILE_BYTES = 1 << 20


def user_path(text: str) -> Path:
    # Path.expanduser raises for a user that does not exist; this leaves the path to be reported as missing.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def shipped_names(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.toml"))


def find_toml(name: str, folder: Path, kind: str) -> Path:
    """A user's file, or the shipped one of that name."""
    if name.lower().endswith(".toml"):
        return user_path(name)
    if name not in shipped_names(folder):
        raise unknown(kind, name, shipped_names(folder), "a .toml file")
    return folder / f"{name}.toml"


def unknown(kind: str, name: str, known: Iterable[str], alternative: str | None = None) -> UsageError:
    by_lower_case = {choice.lower(): choice for choice in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    guess = f" (did you mean {by_lower_case[close[0]]}?)" if close else ""
    choices = ", ".join(by_lower_case.values()) + (f", or {alternative}" if alternative else "")
    return UsageError(f"unknown {kind} {name!r}{guess}; use one of {choices}")


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES, fix: str = "check the path") -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"{path} is not a plain file; {fix}")
        if status.st_size > max_bytes:
            raise UsageError(f"{path} is over the limit of {max_bytes >> 20} MiB; {fix}")
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; {fix}") from error


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES, fix: str = "check the path") -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, max_bytes, fix)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8, and a workbook as CSV UTF-8") from error


def read_toml[T](path: Path, schema: type[T]) -> T:
    try:
        return msgspec.toml.decode(read_text(path), type=schema)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}; correct that key") from error
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}; correct that line") from error
