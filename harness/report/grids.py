"""The tables of a report."""

from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

from harness.analysis.model import HARNESS, Average, Cell, Column, Fit, Summary
from harness.plan.measures import figure_row
from harness.report.answers import build_answers
from harness.report.figures import write_absence, write_cell_loss, write_figure, write_interval, write_loss, write_reach
from harness.report.grid import Grid
from harness.report.tenant_grids import tenant_grids

_AVERAGE_LABELS = {"arithmetic": "Average Loss", "geometric": "Geometric Mean Loss"}
# NexusGPU/benchmark's table has four scenarios beside native. More are dealt into tables that fit a terminal.
_MAX_SIDE_BY_SIDE = 4
_MAX_CHARACTERS = 120
# Lines of text have room for this many with an interval beside each loss.
_MAX_WITH_INTERVALS = 2


class Tables(NamedTuple):
    # Stands for the models' tables where those are too wide: their losses alone, or a row for each scenario.
    digest: Grid | None
    # One table in upstream's layout or, with more scenarios, several narrow ones.
    by_model: list[Grid]
    set_apart: list[Grid]
    fits: list[Grid]
    # The models' tables then have no averages, which only the digest gives.
    is_dealt_out: bool

    @property
    def losses(self) -> list[Grid]:
        digest = [self.digest] if self.digest and self.is_dealt_out else []
        return [*digest, *self.by_model, *self.set_apart]


def build_tables(summary: Summary, stacks_intervals: bool = False) -> Tables:
    """A page can set an interval under its loss, where it takes no width."""
    if summary.sharings:
        return Tables(None, list(tenant_grids(summary)), [], [], is_dealt_out=False)
    rows, scenarios = _Rows(summary), len(summary.columns) - 1
    is_dealt_out = scenarios > _MAX_SIDE_BY_SIDE
    if not summary.averaged_workloads:
        digest, by_model = None, []
    elif is_dealt_out:
        digest, by_model = _overview(summary), list(_in_parts(summary, rows))
    elif scenarios > _MAX_WITH_INTERVALS and summary.has_intervals and not stacks_intervals:
        digest = _losses_alone(summary, rows)
        by_model = [_side_by_side(summary, rows, with_intervals=False), _intervals(summary, rows)]
    else:
        digest, by_model = None, [_side_by_side(summary, rows, with_intervals=True)]
    return Tables(digest, by_model, list(_set_apart(summary, rows)), _fits(summary), is_dealt_out)


class _Rows:
    """Writes cells. Another tool's row keeps to seconds if it is that slow, as upstream's are."""

    def __init__(self, summary: Summary) -> None:
        self.cells = summary.cells_by_name()
        self._in_milliseconds = {
            cell.workload
            for cell in summary.cells
            if cell.times and (cell.times.time_ms < 1e3 or summary.sources[cell.source].tool == HARNESS)
        }

    def time(self, workload: str, column: Column) -> str:
        cell = self.cells.get((workload, column.scenario))
        return write_figure(cell, in_seconds=workload not in self._in_milliseconds) if cell else write_absence(cell)

    def time_and_loss(self, workload: str, column: Column, with_interval: bool = True) -> list[str]:
        cell = self.cells.get((workload, column.scenario))
        return [self.time(workload, column), write_cell_loss(cell, with_interval)]


def _side_by_side(summary: Summary, rows: _Rows, with_intervals: bool) -> Grid:
    native, *others = summary.columns
    return Grid(
        ["Model", native.label, *(text for each in others for text in (each.label, _loss_heading(each)))],
        [
            [
                name,
                rows.time(name, native),
                *(text for each in others for text in rows.time_and_loss(name, each, with_intervals)),
            ]
            for name in summary.averaged_workloads
        ],
        [
            [label, "", *(text for each in others for text in ("", _average(summary, each, kind, with_intervals)))]
            for kind, label in _AVERAGE_LABELS.items()
            if others
        ],
    )


def _losses_alone(summary: Summary, rows: _Rows) -> Grid:
    native, *others = summary.columns

    def row(name: str) -> list[str]:
        cells = (rows.cells.get((name, each.scenario)) for each in others)
        losses = (write_cell_loss(cell, False) if cell and cell.loss else write_absence(cell) for cell in cells)
        # A browser that is short of room would otherwise give every unit a line of its own.
        return [name, rows.time(name, native).replace(" ", "\N{NO-BREAK SPACE}"), *losses]

    return Grid(
        ["Model", native.label, *map(_loss_heading, others)],
        [row(name) for name in summary.averaged_workloads],
        [[_AVERAGE_LABELS["arithmetic"], "", *(_average(summary, each, "arithmetic", False) for each in others)]],
    )


def _intervals(summary: Summary, rows: _Rows) -> Grid:
    def interval(of: Cell | Average | None) -> str:
        return (of and of.loss and write_interval(of.loss)) or "-"

    others = summary.columns[1:]
    return Grid(
        ["95% interval", *map(_loss_heading, others)],
        [
            [name, *(interval(rows.cells.get((name, each.scenario))) for each in others)]
            for name in summary.averaged_workloads
        ],
        [[label, *(interval(each.average(kind)) for each in others)] for kind, label in _AVERAGE_LABELS.items()],
    )


def _loss_heading(column: Column) -> str:
    return f"Loss({column.loss_label})"


def _overview(summary: Summary) -> Grid:
    return Grid(
        ["Scenario", "Worst model", *_AVERAGE_LABELS.values()],
        [
            [
                column.label,
                f"{worst.workload} ({worst.loss.pct:z.0f}%)" if worst and worst.loss else "-",
                *(_average(summary, column, kind) for kind in _AVERAGE_LABELS),
            ]
            for column, _, _, worst, _ in build_answers(summary)
        ],
        word_columns=2,
    )


def _in_parts(summary: Summary, rows: _Rows) -> Iterator[Grid]:
    """Each table begins with its header here, as a row like the others."""
    native, *others = summary.columns
    names = summary.averaged_workloads
    table = start = [["Model", native.label], *([name, rows.time(name, native)] for name in names)]
    for column in others:
        pair = [["Time", _loss_heading(column)], *(rows.time_and_loss(name, column) for name in names)]
        if table is not start and _characters(table) + _characters(pair) >= _MAX_CHARACTERS:
            yield Grid(table[0], table[1:])
            table = start
        table = [row + more for row, more in zip(table, pair, strict=True)]
    yield Grid(table[0], table[1:])


def _characters(table: list[list[str]]) -> int:
    """With the bars and the padding that markdown adds."""
    return sum(max(map(len, cells)) + 3 for cells in zip(*table, strict=True))


def _set_apart(summary: Summary, rows: _Rows) -> Iterator[Grid]:
    by_caption: dict[str, list[str]] = {}
    for name in (name for name in summary.workloads if name in summary.set_apart):
        by_caption.setdefault(summary.set_apart[name], []).append(name)
    for caption, names in by_caption.items():
        yield from _figures(summary, rows, names, caption) if names[1:] else [_modes(summary, rows, names[0])]


def _figures(summary: Summary, rows: _Rows, names: list[str], caption: str) -> Iterator[Grid]:
    native, *others = summary.columns
    # The caption names what they are all figures of.
    start = figure_row(names[0].partition(figure_row("", ""))[0], "")
    start *= caption.startswith(start.rstrip(": ")) and all(name.startswith(start) for name in names)
    side_by_side = _MAX_WITH_INTERVALS if summary.has_intervals else _MAX_SIDE_BY_SIDE
    for number, columns in enumerate([*batched(others, side_by_side)] or [()]):
        yield Grid(
            ["Figure", native.label, *(text for each in columns for text in (each.label, _loss_heading(each)))],
            [
                [
                    name.removeprefix(start),
                    rows.time(name, native),
                    *(text for each in columns for text in rows.time_and_loss(name, each)),
                ]
                for name in names
            ],
            caption=None if number else caption,
        )


def _modes(summary: Summary, rows: _Rows, workload: str) -> Grid:
    cells = [(each, cell) for each in summary.columns if (cell := rows.cells.get((workload, each.scenario)))]
    return Grid(
        ["Mode", "Rate" if any(cell.rate_unit for _, cell in cells) else "Time", "Loss"],
        [[column.label, rows.time(workload, column), write_cell_loss(cell)] for column, cell in cells],
        caption=summary.set_apart[workload],
    )


def _fits(summary: Summary) -> list[Grid]:
    by_product: dict[str, list[Fit]] = {}
    for fit in summary.fits:
        by_product.setdefault(fit.product, []).append(fit)
    return [
        Grid(
            [
                "Model",
                "Fixed overhead",
                "Round trips a step",
                "Bytes a step",
                f"Largest RTT within {summary.max_loss_pct:g}%",
                "Fit",
            ],
            [
                [
                    fit.workload,
                    f"{fit.overhead_ms:z.2f} ms",
                    f"{fit.line.round_trips:z.2f}"
                    + (f" ± {fit.round_trips_margin:.2f}" if fit.round_trips_margin else ""),
                    "unknown" if fit.bytes_per_step is None else f"{fit.bytes_per_step:,.0f}",
                    write_reach(fit),
                    _describe_shape(fit),
                ]
                for fit in fits
            ],
            caption=f"Under {product}, step time = native's + fixed overhead + round trips × measured RTT.",
        )
        for product, fits in by_product.items()
    ]


def _describe_shape(fit: Fit) -> str:
    return {
        "linear": "linear",
        "two points": "two points cannot show a bend",
        "bends": f"bends: slope {fit.slopes[0]:z.1f} to {fit.slopes[-1]:z.1f}",
        "poor": f"poor: off by up to {fit.worst_misfit_pct:.0f}%",
    }[fit.shape]


def _average(summary: Summary, column: Column, kind: str, with_interval: bool = True) -> str:
    average = column.average(kind)
    if average is None:
        return "-"
    covered, total = len(average.workloads), len(summary.averaged_workloads)
    return write_loss(average.loss, with_interval) + (f" ({covered} of {total})" if covered < total else "")
