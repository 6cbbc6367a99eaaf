"""A user's Python files as values, for hosts that do not have them. They are never saved with the run."""

import ast
from collections.abc import Iterator
from pathlib import Path

from harness.errors import UsageError
from harness.plan.files import read_bytes
from harness.plan.model import Plan, UserFunction

MAX_SOURCE_BYTES = 16 << 20

# By the path of a workload's file: that file and the modules beside it that it imports, by their relative names.
UserFiles = dict[str, dict[str, bytes]]


def user_files_of(plan: Plan) -> UserFiles:
    files = {workload.source.file for workload in plan.workloads if isinstance(workload.source, UserFunction)}
    return {file: _with_imports(Path(file)) for file in files}


def _with_imports(file: Path) -> dict[str, bytes]:
    folder, waiting, size = file.parent, [file], 0
    found: dict[str, bytes] = {}
    while waiting:
        path = waiting.pop()
        if (name := str(path.relative_to(folder))) not in found:
            found[name] = source = read_bytes(path)
            if (size := size + len(source)) > MAX_SOURCE_BYTES:
                raise UsageError(
                    f"{file} imports over {MAX_SOURCE_BYTES >> 20} MiB of the code beside it; "
                    "install that code on the host, and move the file away from it"
                )
            waiting += [module for top in _imported_names(source) for module in _files_of(top, folder)]
    return found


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
