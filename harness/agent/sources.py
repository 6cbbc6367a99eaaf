"""Puts a user's Python files where a worker can import them."""

from pathlib import Path

from msgspec.structs import replace

from harness.plan.model import UserFunction, Workload
from harness.plan.sources import Sources


def unpack(workloads: tuple[Workload, ...], sources: Sources, scratch: Path) -> dict[str, Workload]:
    """By name. A host that has the same files at the same path uses those, and so the data beside them."""
    # Files from one folder stay in one, where they can import each other.
    folders = sorted({Path(file).parent for file in sources})
    copies = {}
    for file, modules in ((Path(file), modules) for file, modules in sources.items()):
        if not all(_holds(file.parent / name, source) for name, source in modules.items()):
            folder = scratch / f"workloads-{folders.index(file.parent)}"
            for name, source in modules.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(source)
            copies[str(file)] = str(folder / file.name)
    return {workload.name: _moved(workload, copies) for workload in workloads}


def _holds(path: Path, source: bytes) -> bool:
    try:
        return path.read_bytes() == source
    except OSError:
        return False


def _moved(workload: Workload, copies: dict[str, str]) -> Workload:
    source = workload.source
    if isinstance(source, UserFunction) and source.file in copies:
        return replace(workload, source=replace(source, file=copies[source.file]))
    return workload
