"""Puts a user's Python files where a worker can import them."""

import os
from pathlib import Path

from msgspec.structs import replace

from harness.plan.model import UserFunction, Workload
from harness.plan.user_files import UserFiles


def unpack(workloads: list[Workload], files: UserFiles, scratch: Path) -> tuple[Workload, ...]:
    """A host that has the same files at the same path uses those, and so the data beside them."""
    # Files from one folder stay in one, where they can import each other.
    folders = sorted({Path(file).parent for file in files})
    copies = {}
    for file, modules in ((Path(file), modules) for file, modules in files.items()):
        own = {file.parent / name: source for name, source in modules.items()}
        if not all(os.access(path, os.R_OK) and path.read_bytes() == source for path, source in own.items()):
            folder = scratch / f"workloads-{folders.index(file.parent)}"
            for name, source in modules.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(source)
            copies[str(file)] = str(folder / file.name)
    return tuple(_moved(workload, copies) for workload in workloads)


def _moved(workload: Workload, copies: dict[str, str]) -> Workload:
    source = workload.source
    if isinstance(source, UserFunction) and source.file in copies:
        return replace(workload, source=replace(source, file=copies[source.file]))
    return workload
