"""What sharing costs each tenant, and what they get done together. A round is one sample, as everywhere."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean

from harness.analysis.cells import tail_of
from harness.analysis.intervals import Estimate, Ratio, jackknifed, mean_ms, paired_ratio
from harness.analysis.model import TenantFigures
from harness.analysis.proofs import WITH_FIGURES
from harness.analysis.tails import Tail
from harness.analysis.tenant_proofs import TenantRow
from harness.analysis.tenant_views import alone, together
from harness.plan.model import NATIVE, Plan, Scenario
from harness.results.records import REQUESTS

# A workload that keeps the card less busy by itself takes less than its share whatever the product does.
_FILLS_THE_CARD_PCT = 80

OfRounds = Callable[[Sequence[int]], float]


def jain_index(amounts: Sequence[float]) -> float:
    """1 if all are equal, down to 1 / n if one has everything."""
    return math.fsum(amounts) ** 2 / (len(amounts) * math.fsum(each**2 for each in amounts))


def tenant_figures(plan: Plan, row: TenantRow, column: Scenario, has_figures: bool) -> TenantFigures:
    share_pct, is_paced = plan.share_of(column, row.number), row.full_load != NATIVE
    figures = TenantFigures(row.number, row.name, share_pct)
    native_tail = _tail(row, NATIVE) if _has_times(row, NATIVE) else None
    if native_tail:
        figures.native_p99_ms = _floored(plan, native_tail.p99(), Ratio.estimate)
    if _has_times(row, NATIVE):
        figures.native_ms = mean_ms(row.history.timings(row.name, NATIVE).values())
        if column.name != NATIVE and _has_times(row, alone(column)):
            figures.alone_loss = _floored(plan, _mean_ratio(row, alone(column), NATIVE), Ratio.loss)
    if not has_figures:
        return figures
    own, sliced = together(column), together(plan.scenarios[0])
    if tail := _tail(row, own):
        figures.p99_ms = _floored(plan, tail.p99(), Ratio.estimate)
        figures.p99_loss = _floored(plan, tail.p99(native_tail) if native_tail else None, Ratio.loss)
    if column.name != NATIVE and _has_times(row, sliced):
        figures.loss_beside_native = _floored(plan, _mean_ratio(row, own, sliced), Ratio.loss)
    if not is_paced and _fills_the_card(plan, row):
        figures.achieved_share = _over_rounds(plan, [row], own, _relative_rate(row, own))
        if column.name != NATIVE:
            figures.alone_share = _over_rounds(plan, [row], alone(column), _relative_rate(row, alone(column)))
    return figures


def total_throughput(plan: Plan, rows: list[TenantRow], column: Scenario) -> Estimate | None:
    rates = [_relative_rate(row, together(column)) for row in rows]
    return _over_rounds(plan, rows, together(column), lambda rounds: math.fsum(rate(rounds) for rate in rates))


def fairness(plan: Plan, rows: list[TenantRow], column: Scenario) -> Estimate | None:
    """A tenant at part load asks for less than it could get, so it says nothing of fairness."""
    eager = [row for row in rows if row.full_load == NATIVE]
    rates = [(_relative_rate(row, together(column)), plan.share_of(column, row.number) or 1) for row in eager]
    if len(eager) < 2:
        return None
    index = _over_rounds(
        plan, eager, together(column), lambda rounds: jain_index([rate(rounds) / share for rate, share in rates])
    )
    return index and Estimate(index.value, index.low, index.high and min(index.high, 1.0))


def _relative_rate(row: TenantRow, name: str) -> OfRounds:
    """Its rate over the one that it reaches alone and native."""
    full_ns = {number: each.mean_ns for number, each in row.history.timings(row.name, row.full_load).items()}
    apart_ns = {
        number: 1e9 / served[0].values[0] if (served := sample.figures(REQUESTS)) else fmean(sample.step_ns)
        for number, sample in row.history.samples(row.name, name).items()
    }
    return lambda rounds: fmean(map(full_ns.__getitem__, rounds)) / fmean(map(apart_ns.__getitem__, rounds))


def _over_rounds(plan: Plan, rows: list[TenantRow], name: str, figure: OfRounds) -> Estimate | None:
    """Those that count for all these tenants."""
    counted = [set(row.history.samples(row.name, each)) for row in rows for each in (name, row.full_load)]
    return _floored(plan, jackknifed(sorted(set.intersection(*counted)), figure), Ratio.estimate)


def _floored[T](plan: Plan, ratio: Ratio | None, written: Callable[[Ratio], T]) -> T | None:
    return ratio and written(ratio.no_narrower_than(plan.least_half_width))


def _has_times(row: TenantRow, name: str) -> bool:
    return row.verdicts[name].status in WITH_FIGURES


def _mean_ratio(row: TenantRow, name: str, against: str) -> Ratio | None:
    return paired_ratio(row.history.timings(row.name, name), row.history.timings(row.name, against))


def _tail(row: TenantRow, name: str) -> Tail | None:
    tail = tail_of(row.history, row.name, name, row.workload.metric)
    return tail if tail.has_enough_steps else None


def _fills_the_card(plan: Plan, row: TenantRow) -> bool:
    seen = (each.telemetry.utilisation_pct for each in row.history.everything(row.name, NATIVE) if each.telemetry)
    return plan.device == "cpu" or any(percent and percent >= _FILLS_THE_CARD_PCT for percent in seen)
