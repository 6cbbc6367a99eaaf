"""CSV, with one row a cell. What is unknown is empty."""

import csv
import io
from pathlib import Path

from harness.analysis.model import Cell, Column, Fit, Summary, Times
from harness.report.grids import describe_reach
from harness.results.records import Telemetry

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def render_csv(summary: Summary, folder: Path) -> str:
    columns = {column.scenario: column for column in summary.columns}
    fits: dict[tuple[str, str | None], Fit] = {(fit.workload, fit.product): fit for fit in summary.fits}
    rows = [_row(summary, cell, columns[cell.scenario], fits, folder) for cell in summary.cells]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _field(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _row(
    summary: Summary, cell: Cell, column: Column, fits: dict[tuple[str, str | None], Fit], folder: Path
) -> dict[str, object]:
    times = {name: getattr(cell.times, name, None) for name in Times.__struct_fields__}
    return {
        "workload": cell.workload,
        "product": column.product,
        "scenario": cell.scenario,
        "status": cell.status,
        "metric": cell.metric,
        "statistic": cell.statistic,
        "time_ms": times.pop("time_ms"),
        "loss_pct": cell.loss and cell.loss.pct,
        "loss_low_pct": cell.loss and cell.loss.low_pct,
        "loss_high_pct": cell.loss and cell.loss.high_pct,
        "rtt_ms": column.rtt_ms,
        "added_rtt_ms": column.added_rtt_ms,
        **(_sweep_fields(fits.get((cell.workload, column.product))) if summary.max_loss_pct is not None else {}),
        "short_of_target": cell.loss and cell.short_of_target,
        **times,
        **{name: getattr(cell.telemetry, name, None) for name in Telemetry.__struct_fields__},
        "device": summary.machine.card.name if summary.machine.card else "cpu",
        "size": summary.size,
        "dtype": cell.dtype,
        "cause": cell.cause,
        "log": str(folder / cell.log) if cell.log else None,
    }


def _sweep_fields(fit: Fit | None) -> dict[str, object]:
    return {
        "round_trips": fit and fit.line.round_trips,
        # Outside the RTTs that were measured there is only a bound, which is no figure.
        "max_rtt_ms": fit.reach.rtt_ms if fit and fit.reach.kind == "at" else None,
        "max_rtt": fit and describe_reach(fit),
        "overhead_ms": fit and fit.overhead_ms,
        "fit": fit and fit.shape,
    }


def _field(value: object) -> object:
    if isinstance(value, float):
        return round(value, 6)
    if isinstance(value, list):
        return "; ".join(value) or "none"
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
