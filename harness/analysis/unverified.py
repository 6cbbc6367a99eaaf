"""Losses that rest on two figures alone, with no proof and no interval."""

from pathlib import Path

from msgspec.structs import replace

from harness.analysis.averages import with_averages
from harness.analysis.intervals import Ratio
from harness.analysis.model import Caution, Cell, Column, Source, Summary, Times
from harness.importers.readings import Measure, Reading, Readings
from harness.plan.model import NATIVE


def summarise_readings(found: Readings, path: Path) -> Summary:
    scenarios = {reading.scenario.name: reading.scenario for reading in found.readings}
    cells = [_cell(reading, Measure(found.metric, found.statistic)) for reading in found.readings]
    source = Source(str(path), path.name, found.tool, found.device, found.hardware, found.versions, found.started)
    return with_unverified_losses(
        Summary(
            sources=[source],
            workloads=list({cell.workload: None for cell in cells}),
            columns=[Column(each.name, each.label, each.loss_label) for each in scenarios.values()],
            cells=cells,
            set_apart=found.set_apart,
            cautions=[Caution(kind, text) for kind, text in found.warnings.items()],
        )
    )


def _cell(reading: Reading, usual: Measure) -> Cell:
    value, measure = reading.value, reading.measure or usual
    cell = Cell(
        workload=reading.workload,
        scenario=reading.scenario.name,
        status="unverified",
        metric=measure.metric,
        statistic=measure.statistic,
        dtype=reading.dtype,
        identity=dict(reading.identity) | ({"variant": reading.variant} if reading.variant else {}),
        rate_unit=reading.rate_unit,
        figure_of=reading.figure_of,
        concurrency=reading.concurrency,
    )
    if isinstance(value, str):
        return replace(cell, cause=value)
    return replace(cell, times=Times(1e3 / value, value) if reading.rate_unit else Times(value))


def with_unverified_losses(summary: Summary) -> Summary:
    """Also puts native first, and the cells in their order."""
    columns = sorted(summary.columns, key=lambda column: column.scenario != NATIVE)
    by_name = summary.cells_by_name()
    cells = [
        _beside(cell, by_name.get((workload, NATIVE)))
        for workload in summary.workloads
        for column in columns
        if (cell := by_name.get((workload, column.scenario)))
    ]
    return with_averages(replace(summary, columns=columns, cells=cells))


def _beside(cell: Cell, native: Cell | None) -> Cell:
    if cell.times is None:
        return cell
    if cell is native:
        # While it stood alone in its file, it had nothing to be compared with.
        return replace(cell, cause=None)
    ratio = Ratio(cell.times.time_ms / native.times.time_ms, {}, 0) if native and native.times else None
    cause = None if ratio else "native has no time to compare it with"
    return replace(
        cell, status="unverified", cause=cause, ratio=ratio, loss=ratio and ratio.loss(), short_of_target=False
    )
