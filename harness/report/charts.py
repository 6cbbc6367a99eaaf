"""What the plots of losses, step times and sweeps show."""

from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from harness.analysis.intervals import Loss
from harness.analysis.model import Cell, Summary
from harness.plan.measures import at_concurrency, figure_row
from harness.plan.model import NATIVE
from harness.report.figures import write_absence
from harness.report.panels import Chart, Curve, LossPanel, LossRow, Panel, RttPanel, StepPanel, StepRow, rounded
from harness.report.tenant_charts import tenant_charts

MAX_MODELS = 40


def build_charts(summary: Summary) -> dict[str, Chart]:
    """Those that have something to show."""
    models, cells = _shown_models(summary), summary.cells_by_name()
    only = f" Only the {MAX_MODELS} models that lose most are shown." * (len(models) < len(summary.workloads))
    lines = " Their whiskers are 95% intervals." * summary.has_intervals
    losses = _loss_panels(summary, models, cells)
    scale = " The time ratio is on a logarithmic scale." * any(panel.is_logarithmic for panel in losses)
    charts = {
        "loss": Chart(
            f"Bars show each {'tenant' if summary.sharings else 'model'}'s loss.{lines}{scale}{only}", list(losses)
        ),
        "rtt": Chart(
            f"Step time against measured RTT, with the fitted line. The dashed line is native.{only}",
            _rtt_panels(summary, models, cells),
        ),
        "steps": Chart(
            f"Step times. A box spans p25 to p75 around the median, and its line p1 to p99.{only}",
            _step_panels(summary, models, cells),
        ),
    }
    return {name: chart for name, chart in (charts | tenant_charts(summary)).items() if chart.panels}


_Cells = dict[tuple[str, str], Cell]


def _shown_models(summary: Summary) -> list[str]:
    worst = dict.fromkeys(summary.workloads, -100.0)
    for cell in summary.cells:
        if cell.loss:
            worst[cell.workload] = max(worst[cell.workload], cell.loss.pct)
    shown = set(sorted(worst, key=worst.__getitem__, reverse=True)[:MAX_MODELS])
    return [name for name in summary.workloads if name in shown]


def _loss_panels(summary: Summary, models: list[str], cells: _Cells) -> list[LossPanel]:
    def row(label: str, loss: Loss | None, absence: str, is_average: bool = False) -> LossRow:
        if loss is None:
            return LossRow(label, (), absence, is_average)
        text = f"{loss.pct:z.{int(abs(loss.pct) < 99.95)}f}%"
        return LossRow(label, rounded(loss.pct, loss.low_pct, loss.high_pct), text, is_average)

    averaged = [name for name in models if name not in summary.set_apart]
    set_apart = [name for name in models if name in summary.set_apart]
    figures_of = {
        each.workload: at_concurrency(each.figure_of, each.concurrency) for each in summary.cells if each.figure_of
    }
    panels = []
    for column in summary.columns_with_losses:
        colour = summary.columns.index(column)
        own = {name: cells.get((name, column.scenario)) for name in models}
        rows = {name: row(name, cell.loss if cell else None, write_absence(cell)) for name, cell in own.items()}
        ordered = [rows[name] for name in averaged]
        if len(averaged) > 1 and not summary.sharings:
            ordered.append(row("Average", column.averages[0].loss if column.averages else None, "-", is_average=True))
        panels.append((column.label, colour, [*ordered, *_grouped([rows[name] for name in set_apart], figures_of)]))
    percents = [percent for _, _, rows_of in panels for each in rows_of for percent in each.percents]
    span = min([0.0, *percents]), max([0.0, *percents])
    return [LossPanel(*panel, span) for panel in panels if percents]


def _grouped(rows: list[LossRow], figures_of: dict[str, str]) -> Iterator[LossRow]:
    """A program's name stands once, above its figures, where it would crowd out theirs."""
    for name, own in groupby(rows, lambda row: figures_of.get(row.label)):
        if name is None:
            yield from own
            continue
        yield LossRow(name, (), "", is_average=True)
        yield from (replace(row, label=row.label.removeprefix(figure_row(name, ""))) for row in own)


def _step_panels(summary: Summary, models: list[str], cells: _Cells) -> list[Panel]:
    def row(label: str, colour: int, cell: Cell | None) -> StepRow:
        if cell is None or not cell.percentiles_ms:
            return StepRow(label, colour, (), write_absence(cell))
        return StepRow(label, colour, rounded(*(cell.percentiles_ms[each] for each in (1, 25, 50, 75, 99))), "")

    panels = (
        StepPanel(
            name,
            [row(each.label, index, cells.get((name, each.scenario))) for index, each in enumerate(summary.columns)],
        )
        for name in models
    )
    return [panel for panel in panels if any(each.percentiles_ms for each in panel.rows)]


def _rtt_panels(summary: Summary, models: list[str], cells: _Cells) -> list[Panel]:
    colours = {product: index for index, product in enumerate(summary.products, 1)}
    panels: dict[str, RttPanel] = {}
    for fit in (each for each in summary.fits if each.workload in models):
        native = cells[fit.workload, NATIVE].times
        assert native
        swept = (
            cells.get((fit.workload, each.scenario))
            for each in summary.columns
            if each.swept and each.product == fit.product
        )
        points = [rounded(cell.rtt_ms, cell.times.time_ms) for cell in swept if cell and cell.times]
        ends = [rounded(rtt, fit.line.time_ms(rtt)) for rtt in (min(points)[0], max(points)[0])]
        panel = panels.setdefault(fit.workload, RttPanel(fit.workload, rounded(native.time_ms)[0], []))
        panel.curves.append(Curve(fit.product, colours[fit.product], points, ends))
    return list(panels.values())
