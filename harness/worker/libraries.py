"""Which shared libraries are mapped in a process."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from harness.plan.preload import preloads_in


def mapped_files(pid: int) -> set[str]:
    lines = os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes()).splitlines()
    return {line[line.index("/") :].removesuffix(" (deleted)") for line in lines if "/" in line}


def found_among(patterns: tuple[str, ...], mapped: set[str]) -> list[str]:
    """A pattern is a file's name or its whole path, and may hold wildcards."""
    # The kernel lists a library under its real name, which for libx.so is often libx.so.1.2.
    paths = mapped | {preload for preload in preloads_in(os.environ) if os.path.realpath(preload) in mapped}
    return [pattern for pattern in patterns if any(_matches(path, pattern) for path in paths)]


def preload_names() -> list[str]:
    return [Path(preload).name for preload in preloads_in(os.environ)]


def _matches(path: str, pattern: str) -> bool:
    if "/" in pattern:
        return path == os.path.realpath(pattern) or fnmatchcase(path, pattern)
    return fnmatchcase(Path(path).name, pattern) or fnmatchcase(Path(path).name, f"{pattern}.[0-9]*")
