"""Ratios that are put together from several cells, which may come from several runs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from harness.analysis.intervals import MIN_ROUNDS, Ratio, arithmetic_mean, geometric_mean
from harness.analysis.model import Average, Cell, Summary
from harness.results.records import STEP_TIME

_MIXED = "These figures are of different kinds, so they have no average."


def with_averages(summary: Summary) -> Summary:
    """Where kinds are mixed, only the steps of models are averaged, and the other rows are set apart."""
    shown = [cell for cell in summary.cells if cell.workload not in summary.set_apart and not cell.tenant]
    if len({cell.kind for cell in shown if cell.times}) > 1:
        mixed = {cell.workload: _MIXED for cell in shown if cell.metric != STEP_TIME}
        summary = replace(summary, set_apart=summary.set_apart | mixed)
    cells = averaged_cells(summary)
    return replace(
        summary, columns=[replace(each, averages=_averages(cells[each.scenario])) for each in summary.columns]
    )


def averaged_cells(summary: Summary) -> dict[str, list[Cell]]:
    """By scenario."""
    cells: dict[str, list[Cell]] = {column.scenario: [] for column in summary.columns}
    for cell in summary.cells:
        if cell.ratio and cell.workload not in summary.set_apart and not cell.tenant:
            cells[cell.scenario].append(cell)
    return cells


def arithmetic_average(cells: Sequence[Cell]) -> Ratio:
    parts = [(arithmetic_mean(ratios), len(ratios) / len(cells)) for ratios in _by_source(cells)]
    value = math.fsum(mean.value * share for mean, share in parts)
    return _of_independent_runs(value, [(mean, mean.value * share / value) for mean, share in parts])


def geometric_average(cells: Sequence[Cell]) -> Ratio:
    parts = [(geometric_mean(ratios), len(ratios) / len(cells)) for ratios in _by_source(cells)]
    return _of_independent_runs(math.prod(mean.value**share for mean, share in parts), parts)


def change(now: Ratio, before: Ratio) -> Ratio:
    """Each was paired with its own native, so a drift between the two runs cancels."""
    if now == before:
        # The same samples share their errors.
        return Ratio(1.0, {}, now.freedom)
    return _of_independent_runs(now.value / before.value, [(now, 1), (before, -1)])


def _averages(cells: list[Cell]) -> list[Average]:
    if not cells:
        return []
    workloads = [cell.workload for cell in cells]
    return [
        Average("arithmetic", arithmetic_average(cells).loss(), workloads),
        Average("geometric", geometric_average(cells).loss(), workloads),
    ]


def _by_source(cells: Sequence[Cell]) -> Iterable[list[Ratio]]:
    ratios: dict[int, list[Ratio]] = defaultdict(list)
    for cell in cells:
        assert cell.ratio
        ratios[cell.source].append(cell.ratio)
    return ratios.values()


def _of_independent_runs(value: float, parts: list[tuple[Ratio, float]]) -> Ratio:
    """Round 1 of one run has nothing to do with round 1 of another: their variances add, with Welch's freedom.

    Each part comes with its weight in log(value).
    """
    fewest = min(ratio.freedom for ratio, _ in parts)
    if fewest < MIN_ROUNDS - 1:
        return Ratio(value, {}, 0)
    errors = [weight * math.hypot(*ratio.errors.values()) for ratio, weight in parts]
    spread = math.fsum(error**4 / ratio.freedom for error, (ratio, _) in zip(errors, parts, strict=True))
    freedom = round(math.hypot(*errors) ** 4 / spread, 6) if spread else fewest
    return Ratio(value, dict(enumerate(errors)), max(freedom, fewest))
