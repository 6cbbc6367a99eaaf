"""What the plots of tenants show, as plain values."""

from collections.abc import Iterator

from harness.analysis.intervals import Estimate
from harness.analysis.model import Cell, SharedColumn, Sharing, Summary
from harness.report.panels import Chart, Point, PointsPanel, Series, rounded


def tenant_charts(summary: Summary) -> dict[str, Chart]:
    whiskers = " Whiskers are 95% intervals." * summary.has_intervals
    return {
        "throughput": Chart(
            f"The first tenant's p99 against all the tenants' total throughput. Lower and further right is better. "
            f"The dashed line is its p99 alone and native.{whiskers}",
            [panel for sharing in summary.sharings if (panel := _p99_panel(summary, sharing))],
        ),
        "tenants": Chart(
            "The first tenant's time against the number of tenants. The dashed line is its time alone and native.",
            list(_count_panels(summary)),
        ),
    }


def _first_tenants(summary: Summary, sharing: Sharing) -> Iterator[tuple[SharedColumn, Cell, int]]:
    """With each scenario's colour."""
    cells, colours = summary.cells_by_name(), [column.scenario for column in summary.columns]
    for column in sharing.columns:
        yield column, cells[sharing.rows[0], column.scenario], colours.index(column.scenario)


def _p99_panel(summary: Summary, sharing: Sharing) -> PointsPanel | None:
    series, alone_ms = [], None
    for column, cell, colour in _first_tenants(summary, sharing):
        assert cell.tenant
        alone_ms = _value(cell.tenant.native_p99_ms)
        if cell.tenant.p99_ms and column.total_throughput:
            point = Point(_with_bounds(column.total_throughput), _with_bounds(cell.tenant.p99_ms))
            series.append(Series(column.label, colour, [point]))
    title = f"{sharing.rows[0]}, of {len(sharing.rows)} tenants"
    return PointsPanel(title, "Total throughput", "p99, ms", rounded(alone_ms), series) if series else None


def _count_panels(summary: Summary) -> Iterator[PointsPanel]:
    """Only runs whose first tenant is the same workload at the same load belong on one line."""
    alike: dict[tuple[str, float | None], list[Sharing]] = {}
    for sharing in sorted(summary.sharings, key=lambda each: len(each.rows)):
        _, cell, _ = next(_first_tenants(summary, sharing))
        assert cell.tenant
        alike.setdefault((cell.tenant.workload, sharing.load_pct), []).append(sharing)
    for (workload, load_pct), sharings in alike.items():
        if len({len(each.rows) for each in sharings}) > 1:
            title = workload + (f" at {load_pct:g}% load" if load_pct else "")
            panels = (_count_panel(summary, sharings, title, statistic) for statistic in ("Mean", "p99"))
            yield from (panel for panel in panels if panel.series)


def _count_panel(summary: Summary, sharings: list[Sharing], title: str, statistic: str) -> PointsPanel:
    series: dict[int, Series] = {}
    alone_ms = None
    for sharing in sharings:
        for _, cell, colour in _first_tenants(summary, sharing):
            assert cell.tenant
            if statistic == "Mean":
                time_ms, natively = cell.times.time_ms if cell.times else None, cell.tenant.native_ms
            else:
                time_ms, natively = _value(cell.tenant.p99_ms), _value(cell.tenant.native_p99_ms)
            alone_ms = alone_ms or natively
            if time_ms:
                line = series.setdefault(colour, Series(summary.columns[colour].label, colour, []))
                line.points.append(Point((len(sharing.rows),), rounded(time_ms)))
    return PointsPanel(title, "Tenants", f"{statistic}, ms", rounded(alone_ms), list(series.values()), counts=True)


def _value(figure: Estimate | None) -> float | None:
    return figure.value if figure else None


def _with_bounds(figure: Estimate) -> tuple[float, ...]:
    return rounded(figure.value, figure.low, figure.high)
