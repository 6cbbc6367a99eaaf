"""A user's Python files: their digest, and their text for hosts that lack them, which is never saved with the run."""

import ast
import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.errors import UsageError
from harness.plan.files import read_bytes
from harness.plan.model import Plan, UserFunction

MAX_SOURCE_BYTES = _MAX_MODULE_BYTES = 16 << 20

# By the path of a workload's file: that file and the modules beside it that it imports, by their relative names.
UserFiles = dict[str, dict[str, bytes]]


def user_files_of(plan: Plan) -> UserFiles:
    files = {workload.source.file for workload in plan.workloads if isinstance(workload.source, UserFunction)}
    return {file: _with_imports(Path(file)) for file in files}


def digest_of(files: Mapping[str, Path]) -> str:
    """Of their names and contents, and so the same in every checkout."""
    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        with path.open("rb") as file:
            digest.update(os.fsencode(name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]


def local_imports(file: Path) -> dict[str, Path]:
    """That file and the modules beside it that it imports, by their relative names."""
    folder, waiting, seen = file.parent, [file], {file.stem}
    found: dict[str, Path] = {}
    while waiting:
        path = waiting.pop()
        found[str(path.relative_to(folder))] = path
        names = {*_imported_names(read_bytes(path, _MAX_MODULE_BYTES))} - seen
        seen |= names
        waiting += [each for top in names for each in _files_of(top, folder) if each.is_file()]
    return found


def _with_imports(file: Path) -> dict[str, bytes]:
    paths = local_imports(file)
    if sum(path.stat().st_size for path in paths.values()) > MAX_SOURCE_BYTES:
        raise UsageError(
            f"{file} imports over {MAX_SOURCE_BYTES >> 20} MiB of the code beside it; "
            "install that code on the host, and move the file away from it"
        )
    return {name: read_bytes(path) for name, path in paths.items()}


def _imported_names(source: bytes) -> Iterator[str]:
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):  # If it is ever imported, the worker says so.
        return
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and node.level == 0:
            yield node.module.partition(".")[0]


def _files_of(name: str, folder: Path) -> list[Path]:
    """A package goes whole, since it may import its parts by computed names."""
    return [*folder.glob(f"{name}.py"), *folder.glob(f"{name}/**/[!.]*.py")]
