"""One row a figure, as CSV or as a data frame. What is unknown is empty."""

import csv
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness.analysis.intervals import Estimate, Loss
from harness.analysis.model import Cell, Fit, SharedColumn, Summary, Times
from harness.report.figures import write_reach
from harness.results.records import Telemetry

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_TIMES = [name for name in Times.__struct_fields__ if name not in ("time_ms", "per_s")]
# A column's type must not depend on whether this run has a value for it. Those not named here hold floats.
_TYPES = {
    name: kind
    for kind, names in {
        "string": "workload product scenario status metric statistic max_rtt fit throttle_reasons device size dtype "
        "cause log method unit quota_ending quota_harm",
        "boolean": "short_of_target interleaved",
        "Int64": "rounds steps sm_clock_mhz max_sm_clock_mhz memory_clock_mhz temperature_c memory_used_bytes "
        "concurrency tenant tenants quota_limit_bytes quota_got_bytes",
    }.items()
    for name in names.split()
}


def render_csv(summary: Summary) -> str:
    rows = _rows(summary)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(map(_field, row.values()) for row in rows)
    return text.getvalue()


def build_frame(summary: Summary) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(_rows(summary))
    return frame.astype({name: _TYPES.get(name, "float64") for name in frame.columns})


def _rows(summary: Summary) -> list[dict[str, object]]:
    products = {column.scenario: column.product for column in summary.columns}
    fits: dict[tuple[str, str | None], Fit] = {(fit.workload, fit.product): fit for fit in summary.fits}
    rows = [
        _row(summary, cell, products[cell.scenario], fits.get((cell.workload, products[cell.scenario])))
        for cell in summary.cells
    ]
    if summary.sharings:
        return [each for cell, row in zip(summary.cells, rows, strict=True) for each in _of_tenant(summary, cell, row)]
    return rows


def _of_tenant(summary: Summary, cell: Cell, row: dict[str, object]) -> Iterator[dict[str, object]]:
    """Its mean and, if it has them, its p99 and a server's other figures."""
    own, sharing = cell.tenant, summary.sharings[cell.source]
    assert own
    column = next(each for each in sharing.columns if each.scenario == cell.scenario)
    row = row | {
        "workload": own.workload,
        "tenant": own.number,
        "tenants": len(sharing.rows),
        "load_pct": sharing.load_pct if own.number == 1 else None,
        "share_pct": own.share_pct,
        **_estimate_fields("achieved_share{}_pct", own.achieved_share, 100),
        **_estimate_fields("alone_share{}_pct", own.alone_share, 100),
        "native_alone_ms": own.native_ms,
        **_loss_fields("alone_loss", own.alone_loss),
        **_loss_fields("against_native", own.loss_beside_native),
        **_column_fields(column),
    }
    yield row
    of_the_mean = {"short_of_target": None} | _loss_fields("alone_loss", None) | _loss_fields("against_native", None)
    if own.p99_ms and own.native_p99_ms:
        p99 = {"statistic": "p99", "native_alone_ms": own.native_p99_ms.value}
        p99 |= dict.fromkeys(("time_ms", "value"), own.p99_ms.value)
        yield row | p99 | _loss_fields("loss", own.p99_loss) | of_the_mean
    for other, native in own.others.values():
        natively = {"native_alone_ms": _figure_fields(native)["time_ms"]}
        yield row | dict.fromkeys(("p50_ms", "p90_ms", "p99_ms")) | _figure_fields(other) | natively | of_the_mean


def _figure_fields(cell: Cell) -> dict[str, object]:
    return {
        "metric": cell.metric,
        "statistic": cell.statistic,
        "time_ms": None if cell.rate_unit else cell.times and cell.times.time_ms,
        **_loss_fields("loss", cell.loss),
        "value": cell.times and (cell.times.per_s or cell.times.time_ms),
        "unit": cell.rate_unit or "ms",
    }


def _column_fields(column: SharedColumn) -> dict[str, object]:
    quota = {
        f"quota_{name}": getattr(column.quota, name, None) for name in ("limit_bytes", "got_bytes", "ending", "harm")
    }
    return (
        _estimate_fields("total_throughput{}", column.total_throughput)
        | _estimate_fields("fairness{}", column.fairness)
        | quota
    )


def _loss_fields(name: str, loss: Loss | None) -> dict[str, object]:
    return {f"{name}_{part}": getattr(loss, part, None) for part in ("pct", "low_pct", "high_pct")}


def _estimate_fields(name: str, figure: Estimate | None, scale: float = 1) -> dict[str, object]:
    values = {
        ending: getattr(figure, part, None) for ending, part in {"": "value", "_low": "low", "_high": "high"}.items()
    }
    return {name.format(ending): value and scale * value for ending, value in values.items()}


def _row(summary: Summary, cell: Cell, product: str | None, fit: Fit | None) -> dict[str, object]:
    source, figure = summary.sources[cell.source], _figure_fields(cell)
    telemetry = {name: getattr(cell.telemetry, name, None) for name in Telemetry.__struct_fields__}
    if (reasons := telemetry["throttle_reasons"]) is not None:
        telemetry["throttle_reasons"] = "; ".join(reasons) or "none"
    return {
        "workload": cell.figure_of or cell.workload,
        "product": product,
        "scenario": cell.scenario,
        "status": cell.status,
        # New columns go at the end.
        **{name: value for name, value in figure.items() if name not in ("value", "unit")},
        "rtt_ms": cell.rtt_ms,
        "added_rtt_ms": cell.added_rtt_ms,
        **(_sweep_fields(fit) if summary.max_loss_pct is not None else {}),
        "short_of_target": cell.short_of_target if cell.loss and (cell.status == "ok" or cell.is_unproven) else None,
        **{name: getattr(cell.times, name, None) for name in _TIMES},
        **telemetry,
        "device": "cpu" if source.device == "cpu" else source.hardware or source.device,
        "size": source.size,
        "dtype": cell.dtype,
        "cause": cell.cause,
        "log": summary.log_path(cell),
        "interleaved": summary.interleaved,
        "own_rtt_ms": cell.own_rtt_ms,
        "method": cell.method,
        **figure,
        "concurrency": cell.concurrency,
    }


def _sweep_fields(fit: Fit | None) -> dict[str, object]:
    return {
        "round_trips": fit and fit.line.round_trips,
        # Outside the RTTs that were measured there is only a bound, which is no figure.
        "max_rtt_ms": fit.reach.rtt_ms if fit and fit.reach.kind == "at" else None,
        "max_rtt": fit and write_reach(fit),
        "overhead_ms": fit and fit.overhead_ms,
        "fit": fit and fit.shape,
    }


def _field(value: object) -> object:
    if isinstance(value, float):
        return round(value, 6)
    if not isinstance(value, str):
        return value
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if value.lstrip(" \n").startswith(_FORMULA_STARTS) else value
