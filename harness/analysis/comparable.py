"""What forbids setting results side by side, and what only calls for a warning."""

from collections.abc import Iterable, Iterator, Sequence

from harness.analysis.model import HARNESS, Caution, Cell, Source, Summary
from harness.errors import UsageError


def require_same_work(summaries: Sequence[Summary]) -> None:
    """What a file does not state cannot differ."""
    sources = [source for summary in summaries for source in summary.sources]
    _require_one("size", ((source.size, source) for source in sources))
    cells = [(cell, summary.sources[cell.source]) for summary in summaries for cell in summary.cells]
    if forced := [(source.dtype, source) for source in sources if source.dtype]:
        _require_one("dtype", [*forced, *((cell.dtype, source) for cell, source in cells)])
    stated: dict[str, list[tuple[str | None, Source]]] = {}
    for cell, source in cells:
        stated.setdefault(f"dtype for {cell.workload}", []).append((cell.dtype, source))
        if cell.times:
            stated.setdefault(f"kind of figure for {cell.workload}", []).append((_kind_of(cell), source))
        for part, value in cell.identity.items():
            stated.setdefault(f"workload under the name {cell.workload} (its {part})", []).append((value, source))
    for what, values in stated.items():
        _require_one(what, values)


def _kind_of(cell: Cell) -> str:
    return f"a rate in {cell.rate_unit}" if cell.rate_unit else "a time"


def require_same_tool(summaries: Sequence[Summary]) -> None:
    """Tools time different things: a mean or a median, one step or a whole test."""
    sources = [source for summary in summaries for source in summary.sources]
    _require_one("tool", ((source.tool, source) for source in sources))
    # When a product fails all of TorchBench's GPU tests, the file holds only its CPU tests, under the same names.
    _require_one("device", ((each.device, each) for each in sources if each.tool != HARNESS))


def differences(sources: Sequence[Source]) -> Iterator[Caution]:
    hardware = _differing(
        {
            "device": source.hardware or source.device,
            "CPU": source.machine.cpu if source.machine and source.machine.card else None,
            "cores": source.machine and source.machine.cores,
        }
        for source in sources
    )
    if hardware:
        yield Caution("hardware", f"These results come from different hardware ({hardware}), which changes a loss.")
    if versions := _differing(source.versions | {"grad mode": source.grad_mode} for source in sources):
        yield Caution("versions", f"These results come from different versions ({versions}), which may change a loss.")


def _require_one(what: str, stated: Iterable[tuple[str | None, Source]]) -> None:
    values = {value: source for value, source in stated if value is not None}
    if len(values) > 1:
        (first, one), (second, other), *_ = values.items()
        raise UsageError(
            f"cannot compare another {what}: {one.path} has {first}, and {other.path} has {second}; "
            "measure both in the same way, or report them apart"
        )


def _differing(facts: Iterable[dict[str, object]]) -> str:
    values: dict[str, dict[str, None]] = {}
    for name, value in (item for each in facts for item in each.items() if item[1] is not None):
        values.setdefault(name, {})[str(value)] = None
    return "; ".join(f"{name}: {' and '.join(own)}" for name, own in values.items() if len(own) > 1)
