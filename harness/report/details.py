"""The tables that only the page has room for."""

from collections.abc import Callable, Iterable

from harness.analysis.model import Cell, Summary
from harness.report.figures import write_rate, write_time
from harness.report.grid import Grid


def link_grid(summary: Summary) -> Grid | None:
    rows = [
        {
            "Scenario": column.label,
            "Shaper": column.shaper or "none",
            "Measured RTT": f"{column.rtt_ms:.2f} ms",
            "The link's own": _written(column.own_rtt_ms, "{:.2f} ms"),
            "Added": _written(column.added_rtt_ms if column.shaper else None, "{:z.2f} ms"),
            "Throughput": write_rate(column.bits_per_s) if column.bits_per_s else "",
        }
        for column in summary.columns
        if column.rtt_ms is not None
    ]
    return _grid(rows, word_columns=2)


def step_grid(summary: Summary) -> Grid | None:
    def describe(cell: Cell) -> dict[str, str]:
        if cell.times is None or not cell.percentiles_ms:
            return {}
        return {
            "Rounds": f"{cell.times.rounds}",
            "Steps": f"{cell.times.steps:,}",
            **{f"p{percent}": write_time(cell.percentiles_ms[percent]) for percent in (50, 90, 99)},
            "Bytes sent a step": _written(cell.times.sent_bytes_per_step, "{:,.0f}"),
            "Bytes received a step": _written(cell.times.received_bytes_per_step, "{:,.0f}"),
        }

    return _by_cell(summary, describe)


def startup_grids(summary: Summary) -> list[Grid]:
    """A worker starts once for all its models, so that time has a table of its own."""
    labels = {column.scenario: column.label for column in summary.columns}
    starts = {
        (cell.source, cell.scenario): {
            "Scenario": labels[cell.scenario],
            "Run": summary.sources[cell.source].name if len(summary.sources) > 1 else "",
            "Worker and server start-up": f"{cell.times.startup_s:.2f} s",
        }
        for cell in summary.cells
        if cell.times and cell.times.startup_s is not None
    }
    grids = [
        _grid(starts.values(), word_columns=1),
        _by_scenario(summary, "Model load", lambda cell: _written(getattr(cell.times, "load_s", None), "{:.2f} s")),
        _by_scenario(
            summary, "First step", lambda cell: _written(getattr(cell.times, "first_step_s", None), "{:.3f} s")
        ),
    ]
    return [grid for grid in grids if grid]


def load_grids(summary: Summary) -> list[Grid]:
    """A layer that starves the card shows here first."""

    def reading(name: str, form: str) -> Callable[[Cell], str]:
        return lambda cell: _written(getattr(cell.telemetry, name, None), form)

    grids = [
        _by_scenario(summary, "GPU utilisation", reading("utilisation_pct", "{:.0f}%")),
        _by_scenario(summary, "Energy a step", reading("energy_per_step_j", "{:.2f} J")),
    ]
    return [grid for grid in grids if grid]


def telemetry_grid(summary: Summary) -> Grid | None:
    def describe(cell: Cell) -> dict[str, str]:
        if (card := cell.telemetry) is None:
            return {}
        return {
            "SM clock": _written(card.sm_clock_mhz, "{} MHz"),
            "Memory clock": _written(card.memory_clock_mhz, "{} MHz"),
            "Temperature": _written(card.temperature_c, "{} °C"),
            "Utilisation": _written(card.utilisation_pct, "{:.0f}%"),
            "Memory": _written(card.memory_used_bytes and card.memory_used_bytes / 2**30, "{:.1f} GiB"),
            "Energy a step": _written(card.energy_per_step_j, "{:.2f} J"),
            "Throttled by": "" if card.throttle_reasons is None else ", ".join(card.throttle_reasons) or "nothing",
        }

    return _by_cell(summary, describe)


def evidence_grid(summary: Summary) -> Grid | None:
    def describe(cell: Cell) -> dict[str, str]:
        added = _written(cell.added_rtt_ms or None, "{:z.2f} ms")
        log = summary.log_path(cell) if cell.cause else None
        return {"Status": cell.status, **cell.evidence, "Added RTT": added, "Cause": cell.cause or "", "Log": log or ""}

    return _by_cell(summary, describe, all_words=True)


def _written(value: float | None, form: str) -> str:
    return "" if value is None else form.format(value)


def _by_cell(summary: Summary, describe: Callable[[Cell], dict[str, str]], all_words: bool = False) -> Grid | None:
    labels = {column.scenario: column.label for column in summary.columns}
    rows = [
        {"Model": cell.workload, "Scenario": labels[cell.scenario], **facts}
        for cell in summary.cells
        if any((facts := describe(cell)).values())
    ]
    return _grid(rows, word_columns=None if all_words else 2)


def _by_scenario(summary: Summary, title: str, describe: Callable[[Cell], str]) -> Grid | None:
    texts = {name: text for name, cell in summary.cells_by_name().items() if (text := describe(cell))}
    filled = {scenario for _, scenario in texts}
    columns = [column for column in summary.columns if column.scenario in filled]
    header = ["Model", *(column.label for column in columns)]
    rows = [[name, *(texts.get((name, each.scenario), "-") for each in columns)] for name in summary.workloads]
    return Grid(header, rows, caption=title) if texts else None


def _grid(rows: Iterable[dict[str, str]], word_columns: int | None) -> Grid | None:
    """Without the columns that are empty in every row."""
    rows = list(rows)
    filled = {name for row in rows for name, text in row.items() if text}
    header = [name for name in {name: None for row in rows for name in row} if name in filled]
    cells = [[row.get(name) or "-" for name in header] for row in rows]
    return Grid(header, cells, word_columns=word_columns or len(header)) if rows else None
