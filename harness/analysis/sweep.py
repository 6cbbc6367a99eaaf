"""A sweep's fit for each workload and product."""

import math
from statistics import fmean

from harness.analysis import latency
from harness.analysis.history import History
from harness.analysis.intervals import mean_interval
from harness.analysis.latency import Point
from harness.analysis.model import Cell, Column, Fit, Prediction
from harness.analysis.program_rows import rows_of
from harness.plan.model import NATIVE


def sweep_fits(history: History, columns: list[Column], cells: list[Cell]) -> list[Fit]:
    by_name = {(cell.workload, cell.scenario): cell for cell in cells}
    products = {column.product: None for column in columns if column.swept}
    fits = (
        _fit(
            history, [(column, by_name[row, column.scenario]) for column in columns], product, each.name, measure.metric
        )
        for product in products
        for each in history.plan.workloads
        for row, measure in rows_of(each).items()
        if measure.statistic != "p99"
    )
    return [fit for fit in fits if fit]


def _fit(
    history: History, row: list[tuple[Column, Cell]], product: str | None, workload: str, metric: str
) -> Fit | None:
    native = row[0][1]
    measured = [
        (column, cell, Point(column.rtt_ms, cell.times.time_ms, _half_width(cell)))
        for column, cell in row
        if column.product == product and column.shaper and column.rtt_ms is not None and cell.times
    ]
    swept = sorted((entry for entry in measured if entry[0].swept), key=lambda entry: entry[2])
    if len(swept) < 2 or native.times is None or product is None or history.plan.max_loss is None:
        return None
    points = [point for _, _, point in swept]
    line = latency.fit_line(points)
    shape = latency.shape_of(points, line)
    traffic = [
        times.sent_bytes_per_step + times.received_bytes_per_step
        for times in (cell.times for _, cell, _ in swept)
        if times and times.sent_bytes_per_step is not None and times.received_bytes_per_step is not None
    ]
    return Fit(
        workload=native.workload,
        product=product,
        line=line,
        overhead_ms=line.time_at_zero_ms - native.times.time_ms,
        round_trips_margin=_slope_margin(history, workload, metric, {cell.scenario: point for _, cell, point in swept}),
        bytes_per_step=fmean(traffic) if traffic else None,
        shape=shape,
        worst_misfit_pct=100 * latency.worst_misfit(points, line),
        slopes=latency.segment_slopes(points),
        reach=latency.reach_within(points, line, shape, native.times.time_ms * (1 + history.plan.max_loss)),
        predictions=[
            Prediction(column.scenario, line.time_ms(point.rtt_ms), point.time_ms)
            for column, _, point in measured
            if not column.swept and points[0].rtt_ms <= point.rtt_ms <= points[-1].rtt_ms
        ],
    )


def _half_width(cell: Cell) -> float:
    return cell.loss.half_width if cell.loss and math.isfinite(cell.loss.half_width) else 0.0


def _slope_margin(history: History, workload: str, metric: str, points: dict[str, Point]) -> float | None:
    """From a line fitted in each round."""
    rounds = {scenario: history.timings(workload, scenario, metric) for scenario in points}
    slopes = [
        latency.fit_line(
            [Point(point.rtt_ms, rounds[scenario][number].mean_ms) for scenario, point in points.items()]
        ).round_trips
        for number in history.samples(workload, NATIVE)
        if all(number in own for own in rounds.values())
    ]
    return mean_interval(slopes)
