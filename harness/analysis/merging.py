"""Several summaries as one: shards that hold different models, or scenarios that were measured apart."""

from collections.abc import Iterator, Sequence
from statistics import median

from msgspec.structs import replace

from harness.analysis.averages import with_averages
from harness.analysis.comparable import differences, require_same_tool, require_same_work
from harness.analysis.model import Caution, Cell, Column, Summary
from harness.analysis.unverified import with_unverified_losses
from harness.errors import UsageError
from harness.plan.model import NATIVE, Scenario

_NOT_INTERLEAVED = Caution(
    "apart",
    "Not interleaved: the scenarios were measured apart, so each loss includes whatever else changed in between. "
    "One run of each cannot show how much that is, so there are no intervals.",
)


def merge_shards(shards: Sequence[Summary]) -> Summary:
    if len(shards) == 1:
        return shards[0]
    if any(shard.sharings for shard in shards):
        return _side_by_side(shards)
    _require_different_models(shards)
    limits = {shard.max_loss_pct for shard in shards} - {None}
    if len(limits) > 1:
        raise UsageError("these sweeps were run with different --max-loss; report them apart")
    merged = _joined(shards)
    shapers = sorted({column.shaper for shard in shards for column in shard.columns if column.shaper})
    if len(shapers) > 1:
        merged.cautions.append(Caution("shapers", f"The shards used different shapers ({', '.join(shapers)})."))
    merged.max_loss_pct, merged.fits = next(iter(limits), None), [fit for shard in shards for fit in shard.fits]
    merged.interleaved = shards[0].interleaved
    return with_averages(merged)


def _side_by_side(runs: Sequence[Summary]) -> Summary:
    """Runs of `share` keep their own tables, since a tenant's figures hold only beside its own neighbours."""
    for run in (each for each in runs if not each.sharings):
        raise UsageError(f"{run.sources[0].path} has no tenants, and other inputs have; report it apart")
    names = [run.sources[0].name for run in runs]
    if len(set(names)) < len(names):
        raise UsageError("two of these runs have folders of the same name; give each run once, or rename one")
    named = []
    for run, name in zip(runs, names, strict=True):
        rows = {row: f"{row} ({name})" for row in run.workloads}
        cells = [replace(cell, workload=rows[cell.workload]) for cell in run.cells]
        # Shares differ with the number of tenants, and each run's own table has them in its headings.
        columns = [replace(each, label=each.loss_label, limits=None, quantities={}) for each in run.columns]
        sharings = [replace(each, rows=list(rows.values())) for each in run.sharings]
        named.append(replace(run, workloads=list(rows.values()), cells=cells, columns=columns, sharings=sharings))
    return replace(_joined(named), interleaved=True, sharings=[each for run in named for each in run.sharings])


def compare_apart(parts: Sequence[Summary]) -> Summary:
    """Each part holds one scenario. A scenario may come in several parts, which hold different models."""
    by_scenario: dict[str, list[Summary]] = {}
    for part in parts:
        by_scenario.setdefault(part.columns[0].scenario, []).append(part)
    if NATIVE not in by_scenario:
        raise UsageError("no input is named native, so there is nothing to compare with; add native=RUN_OR_FILE")
    for shards in by_scenario.values():
        _require_different_models(shards)
    joined = _joined(parts)
    natives = {workload for part in by_scenario.pop(NATIVE) for workload in part.workloads}
    for shards in by_scenario.values():
        if natives.isdisjoint(workload for shard in shards for workload in shard.workloads):
            raise UsageError(
                f"{shards[0].sources[0].path} has no model that native has ({shards[0].workloads[0]}, against "
                f"{min(natives)}); give results of the same models"
            )
    if by_scenario:
        joined.cautions.insert(0, _NOT_INTERLEAVED)
    return with_unverified_losses(replace(joined, interleaved=False))


def as_scenario(summary: Summary, column: Column, scenario: Scenario) -> Summary:
    """One of its columns, under another name and without the losses that it had there."""
    cells = [
        replace(cell, scenario=scenario.name, loss=None, ratio=None, short_of_target=False)
        for cell in summary.cells
        if cell.scenario == column.scenario
    ]
    return replace(
        summary,
        workloads=[cell.workload for cell in cells],
        columns=[
            replace(column, scenario=scenario.name, label=scenario.label, loss_label=scenario.loss_label, swept=False)
        ],
        cells=cells,
        cautions=[replace(each, scenarios=()) for each in summary.cautions],
        products={name: text for name, text in summary.products.items() if name == column.product},
    )


def _joined(parts: Sequence[Summary]) -> Summary:
    require_same_tool(parts)
    require_same_work(parts)
    sources = [source for part in parts for source in part.sources]
    return Summary(
        sources=sources,
        workloads=list({workload: None for part in parts for workload in part.workloads}),
        columns=_merged_columns(parts),
        cells=list(_renumbered_cells(parts)),
        products={name: text for part in parts for name, text in part.products.items()},
        set_apart={name: caption for part in parts for name, caption in part.set_apart.items()},
        cautions=[*differences(sources), *_cautions_by_source(parts)],
    )


def _renumbered_cells(parts: Sequence[Summary]) -> Iterator[Cell]:
    earlier = 0
    for part in parts:
        yield from (replace(cell, source=earlier + cell.source) for cell in part.cells)
        earlier += len(part.sources)


def _cautions_by_source(parts: Sequence[Summary]) -> list[Caution]:
    names: dict[Caution, dict[str, None]] = {}
    for part in parts:
        for caution in part.cautions:
            names.setdefault(caution, {})[part.sources[0].name] = None
    return [replace(caution, text=f"{', '.join(own)}: {caution.text}") for caution, own in names.items()]


def _require_different_models(shards: Sequence[Summary]) -> None:
    owners: dict[str, int] = {}
    for index, shard in enumerate(shards):
        for workload in shard.workloads:
            if (first := owners.setdefault(workload, index)) != index:
                raise UsageError(
                    f"{shards[first].sources[0].path} and {shard.sources[0].path} both hold {workload}; merge only "
                    "shards with different models, or compare these by name, as in native=FIRST vgpu=SECOND"
                )


def _merged_columns(parts: Sequence[Summary]) -> list[Column]:
    alike: dict[str, list[Column]] = {}
    for part in parts:
        for column in part.columns:
            alike.setdefault(column.scenario, []).append(column)
            first = alike[column.scenario][0]
            if _identity(first) != _identity(column):
                raise UsageError(
                    f"{column.scenario} has another product, limit, link or label in {part.sources[0].path} than in "
                    "the inputs before it; merge only shards of one comparison"
                )
    return [_merged_column(own) for own in alike.values()]


def _identity(column: Column) -> object:
    return column.product, column.limits, column.quantities, column.link, column.label.lower()


def _merged_column(columns: list[Column]) -> Column:
    def middle(name: str) -> float | None:
        known = [value for column in columns if (value := getattr(column, name)) is not None]
        return median(known) if known else None

    return replace(
        columns[0], **{name: middle(name) for name in ("bits_per_s", "rtt_ms", "added_rtt_ms", "own_rtt_ms")}
    )
