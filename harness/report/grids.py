"""The tables of a report, free of any format's syntax."""

import math
from dataclasses import dataclass, field

from harness.analysis.intervals import Loss
from harness.analysis.model import Average, Cell, Fit, Summary
from harness.plan.catalogue import CATALOGUE

ZERO_MARK, WIDE_MARK = "≈0", "†"

_AVERAGE_LABELS = {"arithmetic": "Average Loss", "geometric": "Geometric Mean Loss"}


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: list[list[str]]
    # Rows whose first cell stands out.
    totals: list[list[str]] = field(default_factory=list)
    caption: str | None = None


def build_grids(summary: Summary) -> list[Grid]:
    percentile_rows = [name for name in summary.workloads if name not in summary.averaged_workloads]
    return [
        *([_losses(summary)] if summary.averaged_workloads else []),
        *(_modes(summary, workload) for workload in percentile_rows),
        *([_sweep(summary)] if summary.fits else []),
    ]


def _losses(summary: Summary) -> Grid:
    native, *others = summary.columns
    cells = {(cell.workload, cell.scenario): cell for cell in summary.cells}

    def row(workload: str) -> list[str]:
        pairs = (_time_and_loss(cells[workload, column.scenario]) for column in others)
        native_time, _ = _time_and_loss(cells[workload, native.scenario])
        return [workload, native_time, *(text for pair in pairs for text in pair)]

    def total(kind: str) -> list[str]:
        averages = (next((each for each in column.averages if each.kind == kind), None) for column in others)
        return [_AVERAGE_LABELS[kind], "", *(text for each in averages for text in ("", _average(each, summary)))]

    return Grid(
        ["Model", native.label, *(text for each in others for text in (each.label, f"Loss({each.loss_label})"))],
        [row(workload) for workload in summary.averaged_workloads],
        [total(kind) for kind in _AVERAGE_LABELS] if others else [],
    )


def _modes(summary: Summary, workload: str) -> Grid:
    labels = {column.scenario: column.label for column in summary.columns}
    return Grid(
        ["Mode", "Time", "Loss"],
        [[labels[cell.scenario], *_time_and_loss(cell)] for cell in summary.cells if cell.workload == workload],
        caption=f"{CATALOGUE[workload].description}: p90 latency, with random weights. This is not an MLPerf result.",
    )


def _sweep(summary: Summary) -> Grid:
    within = f"Largest RTT within {summary.max_loss_pct:g}%"
    return Grid(
        ["Model", "Product", "Fixed overhead", "Round trips a step", "Bytes a step", within, "Fit"],
        [
            [
                fit.workload,
                fit.product,
                f"{fit.overhead_ms:z.2f} ms",
                f"{fit.line.round_trips:z.2f}" + (f" ± {fit.round_trips_margin:.2f}" if fit.round_trips_margin else ""),
                "unknown" if fit.bytes_per_step is None else f"{fit.bytes_per_step:,.0f}",
                describe_reach(fit),
                _describe_shape(fit),
            ]
            for fit in summary.fits
        ],
        caption="Step time = native's + fixed overhead + round trips × measured RTT.",
    )


def describe_reach(fit: Fit) -> str:
    wording = {"at": "{}", "below": "none: over it at {}", "beyond": "over {}, the most measured"}
    return wording[fit.reach.kind].format(f"{fit.reach.rtt_ms:.2f} ms")


def _describe_shape(fit: Fit) -> str:
    return {
        "linear": "linear",
        "two points": "two points cannot show a bend",
        "bends": f"bends: slope {fit.slopes[0]:z.1f} to {fit.slopes[-1]:z.1f}",
        "poor": f"poor: off by up to {fit.worst_misfit_pct:.0f}%",
    }[fit.shape]


def _time_and_loss(cell: Cell) -> tuple[str, str]:
    if cell.times is None:
        return cell.status, "-"
    decimals = max(3 - math.floor(math.log10(cell.times.time_ms)), 0)
    wide = cell.short_of_target and cell.loss is not None and cell.loss.low_pct is not None
    loss = _loss(cell.loss) + f" {WIDE_MARK}" * wide if cell.loss else "-"
    return f"{cell.times.time_ms:.{decimals}f} ms", loss


def _loss(loss: Loss) -> str:
    if loss.low_pct is None or loss.high_pct is None:
        return f"{loss.pct:z.2f}%"
    return f"{loss.pct:z.2f}% [{loss.low_pct:.1f}, {loss.high_pct:.1f}]" + f" {ZERO_MARK}" * loss.may_be_zero


def _average(average: Average | None, summary: Summary) -> str:
    if average is None:
        return "-"
    covered, total = len(average.workloads), len(summary.averaged_workloads)
    return _loss(average.loss) + (f" ({covered} of {total})" if covered < total else "")
