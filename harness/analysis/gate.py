"""Pass, fail or inconclusive. Whatever was asked for and could not be judged is inconclusive, and never passes."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from msgspec.structs import replace

from harness.analysis.averages import arithmetic_average, averaged_cells, change
from harness.analysis.comparable import differences, require_same_work
from harness.analysis.intervals import Loss, Ratio
from harness.analysis.model import HARNESS, Caution, Cell, Column, Summary
from harness.errors import UsageError
from harness.plan.model import NATIVE

Outcome = Literal["fail", "inconclusive", "pass"]
WORST_FIRST: tuple[Outcome, ...] = ("fail", "inconclusive", "pass")
_TOO_LOW = ("unchecked", "burst", "unproven")


class Limit(NamedTuple):
    """A loss, or the growth of a time ratio since the baseline, against the most that it may be."""

    scenario: str
    # None for an average, which covers this many models.
    workload: str | None
    models: int
    measured: Loss
    limit_pct: float
    # The losses of the baseline and of this run, for a growth.
    losses_pct: tuple[float, float] | None = None
    # It is the harness's own measurement, and not another tool's figure, which never has an interval.
    needs_interval: bool = True
    # Something that a pass would rest on was not shown.
    is_doubted: bool = False

    @property
    def has_interval(self) -> bool:
        return self.measured.low_pct is not None

    @property
    def outcome(self) -> Outcome:
        if self.needs_interval and not self.has_interval:
            return "inconclusive"
        loss = self.measured
        low, high = (loss.pct if bound is None else bound for bound in (loss.low_pct, loss.high_pct))
        # 1.1 / 1.0 is a hair over 10% in binary.
        if round(high - self.limit_pct, 9) <= 0:
            return "inconclusive" if self.is_doubted else "pass"
        return "fail" if round(low - self.limit_pct, 9) > 0 else "inconclusive"


class Gap(NamedTuple):
    """Something with no figure to judge. None stands for a whole run."""

    outcome: Outcome
    scenario: str | None
    workload: str | None
    reason: str


class Judgement(NamedTuple):
    checks: list[Limit | Gap]
    cautions: list[Caution]
    # The scenarios whose losses nothing limits.
    unlimited: list[str]

    @property
    def outcome(self) -> Outcome:
        return min((check.outcome for check in self.checks), key=WORST_FIRST.index)


def judge(
    summary: Summary, limits_pct: Mapping[str, float], baseline: Summary | None = None, max_growth_pct: float = 0.0
) -> Judgement:
    scenarios = [column.scenario for column in summary.columns_with_losses]
    if not scenarios:
        raise UsageError("these results hold only native, so there is no loss to check; measure another scenario too")
    gated = [name for name in scenarios if baseline or name in limits_pct]
    checks: list[Limit | Gap] = [
        *_unfinished(summary, "the run"),
        *_gaps(summary, gated),
        *_losses(summary, limits_pct),
    ]
    cautions = [*summary.cautions, *_unproven(summary)]
    if baseline:
        require_same_work([summary, baseline])
        checks += [*_unfinished(baseline, "the baseline"), *_growths(summary, baseline, max_growth_pct)]
        cautions += _about_baseline(summary, baseline)
    doubts = [each for each in cautions if each.effect == "inconclusive" and {*(each.scenarios or gated)} & {*gated}]
    doubted = {name for each in doubts for name in each.scenarios or gated}
    is_measured = summary.sources[0].tool == HARNESS
    for index, check in enumerate(checks):
        if isinstance(check, Limit):
            checks[index] = check._replace(needs_interval=is_measured, is_doubted=check.scenario in doubted)
    return Judgement(
        [*checks, *(Gap("inconclusive", None, None, each.text) for each in doubts)],
        [each for each in cautions if each not in doubts and each.effect != "note"],
        [name for name in scenarios if name not in gated],
    )


def _unfinished(summary: Summary, what: str) -> Iterator[Gap]:
    for source in summary.sources:
        if not source.finished:
            yield Gap("inconclusive", None, None, f"{what} {source.path} is unfinished; finish it with --resume")


def _unproven(summary: Summary) -> Iterator[Caution]:
    labels = {column.scenario: column.label for column in summary.columns}
    for scenario, cause in {cell.scenario: cell.cause for cell in summary.cells if cell.is_unproven}.items():
        yield Caution("unproven", f"{labels[scenario]} is unverified: {cause}.", "inconclusive", (scenario,))


def _gaps(summary: Summary, gated: list[str]) -> Iterator[Gap]:
    for cell in summary.cells:
        if cell.status not in ("ok", "unverified"):
            outcome: Outcome = "inconclusive" if cell.status in ("pending", "unsettled") else "fail"
            yield Gap(outcome, cell.scenario, cell.workload, f"{cell.status}: {cell.cause}")
    cells = summary.cells_by_name()
    # A file's table of one benchmark need not have all the scenarios of its table of models.
    exempt = {name for name, caption in summary.set_apart.items() if name == caption and summary.interleaved is None}
    for scenario in gated:
        for workload in summary.workloads:
            own, native = cells.get((workload, scenario)), cells.get((workload, NATIVE))
            if own is None and workload not in exempt:
                yield Gap("inconclusive", scenario, workload, "not measured")
            elif own and own.status in ("ok", "unverified") and own.loss is None:
                ran_only_natively = native and native.times and not own.times
                yield Gap("fail" if ran_only_natively else "inconclusive", scenario, workload, own.cause or "no loss")


def _losses(summary: Summary, limits_pct: Mapping[str, float]) -> Iterator[Limit]:
    for scenario, cells in averaged_cells(summary).items():
        if scenario in limits_pct and len(cells) > 1:
            yield Limit(scenario, None, len(cells), arithmetic_average(cells).loss(), limits_pct[scenario])
    for cell in summary.cells:
        if cell.loss and cell.scenario in limits_pct:
            yield Limit(cell.scenario, cell.workload, 1, cell.loss, limits_pct[cell.scenario])


def _growths(summary: Summary, baseline: Summary, limit_pct: float) -> Iterator[Limit | Gap]:
    now, before = summary.cells_by_name(), baseline.cells_by_name()
    if not any(summary.sharings or scenario != NATIVE for _, scenario in now.keys() & before.keys()):
        raise UsageError("the baseline has none of these models under these scenarios; give one of the same comparison")

    def growth(scenario: str, workload: str | None, models: int, new: Ratio, old: Ratio) -> Limit:
        return Limit(scenario, workload, models, change(new, old).loss(), limit_pct, (old.loss().pct, new.loss().pct))

    by_scenario = averaged_cells(summary)
    for scenario, cells in by_scenario.items():
        earlier = (before.get((cell.workload, scenario)) for cell in cells)
        shared: list[Cell] = [cell for cell in earlier if cell and cell.ratio]
        if len(shared) > 1:
            average = arithmetic_average([now[cell.workload, scenario] for cell in shared])
            yield growth(scenario, None, len(shared), average, arithmetic_average(shared))
    for name, cell in now.items():
        old = before[name].ratio if name in before else None
        if cell.ratio and old:
            yield growth(cell.scenario, cell.workload, 1, cell.ratio, old)
        elif cell.ratio:
            yield Gap("inconclusive", cell.scenario, cell.workload, "the baseline has no loss for it")
    # A scenario is left out on purpose, but a model may have been lost with its shard.
    for name, cell in before.items():
        if cell.ratio and name not in now and cell.scenario in by_scenario:
            yield Gap("inconclusive", cell.scenario, cell.workload, "only the baseline has it")


def _about_baseline(summary: Summary, baseline: Summary) -> Iterator[Caution]:
    for caution in differences([*baseline.sources, *summary.sources]):
        yield Caution(caution.kind, f"With the baseline: {caution.text}")
    for caution in (*baseline.cautions, *_unproven(baseline)):
        # A baseline whose loss is too low can only fail a run, and one that is spoiled may pass it.
        effect = "warning" if caution.kind in _TOO_LOW else caution.effect
        if caution not in summary.cautions:
            yield replace(caution, text=f"In the baseline: {caution.text}", effect=effect)
    earlier: dict[str, Column] = {column.scenario: column for column in baseline.columns}
    if dropped := earlier.keys() - {column.scenario for column in summary.columns}:
        yield Caution("scenarios", f"Only the baseline has {', '.join(sorted(dropped))}, so that was not checked.")
    if {source.tool for source in baseline.sources} != {source.tool for source in summary.sources}:
        yield Caution("tool", "The baseline comes from another tool, whose workloads and timing may differ.")
    elif summary.sources[0].tool == HARNESS:
        for column in summary.columns:
            if old := earlier.get(column.scenario):
                yield from _about_changed_column(column, old)
    if [cell.ratio for cell in summary.cells] == [cell.ratio for cell in baseline.cells]:
        yield Caution("same", "The baseline holds the very same samples, so nothing can have grown.")


def _about_changed_column(column: Column, old: Column) -> Iterator[Caution]:
    if old.limits != column.limits:
        raise UsageError(
            f"cannot compare other limits: {column.scenario} has {column.limits or 'none'}, and in the baseline "
            f"{old.limits or 'none'}; measure the baseline again with these"
        )
    if old.product != column.product:
        yield Caution("product", f"{column.label} had another product in the baseline.")
    # Where a file states no limits, any of its quantities may be one.
    settings = {} if column.limits else old.quantities
    changed = [f"`{name}`" for name, value in settings.items() if column.quantities.get(name, value) != value]
    if changed := changed + ["link"] * (old.link != column.link):
        text = f"{column.label} had another {' and '.join(changed)} in the baseline; measure the baseline again."
        yield Caution("settings", text, "inconclusive", (column.scenario,))
