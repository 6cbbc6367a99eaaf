"""How each row must be measured, given what its steady-state checks have found.

There are three ways, each slower and nearer to a plain loop than the last: short turns, long turns, and long turns with
the machine to oneself. A cell moves on when a check shows that it has to, or disagrees with its samples so far.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import NamedTuple

from harness.analysis.checks import Checks
from harness.analysis.index import Row, RunIndex
from harness.analysis.spoiling import why_spoiled
from harness.plan.model import NATIVE, Scenario, Workload
from harness.results.records import CellSample, Settling

SHORT_TURNS, LONG_TURNS = "interleaved", "sustained"

_IDLE_CORES = 0.25
# How far a time ratio may be from the check's. Until there are enough rounds, only a gross difference means anything.
_AGREEMENT, _EARLY_AGREEMENT, _WIDEST_AGREEMENT = 0.04, 0.12, 0.4
_ENOUGH_ROUNDS = 3
# Long turns are nearly a plain loop, so they are given the benefit of the check's own noise, which is a round's.
_ROUND_SPREADS = 3


class Reason(NamedTuple):
    needs_the_machine: bool
    text: str


@dataclass
class RowChoice:
    workload: Workload
    # The rest is by scenario.
    reasons: dict[str, Reason] = field(default_factory=dict)
    # Its row's own check, or else those that speak for it.
    settlings: dict[str, list[Settling]] = field(default_factory=dict)
    unsettled: set[str] = field(default_factory=set)
    is_crowded: bool = False
    # The most steps that --time-budget has room for before a round's first turn.
    most_steps: float = math.inf

    @property
    def all_settlings(self) -> list[Settling]:
        return [each for own in self.settlings.values() for each in own]

    def has_room_for(self, found: Settling) -> bool:
        return found.steps <= self.most_steps

    def is_alone(self, scenario: Scenario) -> bool:
        is_planned = scenario.runs_alone or self.workload.runs_alone
        return is_planned or self.is_crowded or self._found_to_need_the_machine(scenario.name)

    def method(self, scenario: Scenario, row: list[Scenario]) -> str:
        together = [each for each in row if not self.is_alone(each)]
        # Where steps differ, all must run the same ones. And one scenario has nobody to take short turns with.
        follows_the_alone = len(together) < len(row) and (len(together) == 1 or not self.workload.repeats_one_step)
        is_long = scenario not in together or follows_the_alone or self._found_to_need_long_turns()
        return self.workload.method or (LONG_TURNS if is_long else SHORT_TURNS)

    def outdates(self, row: Row) -> bool:
        """Whether a round was measured in a way that has since been found wanting. One such cell can slow the rest."""
        return any(
            (self._found_to_need_the_machine(name) and not sample.alone)
            or (self._found_to_need_long_turns() and sample.method == SHORT_TURNS)
            for name, sample in row.items()
        )

    def _found_to_need_the_machine(self, scenario: str) -> bool:
        # What native's worker does, every scenario's does.
        return any(name in self.reasons and self.reasons[name].needs_the_machine for name in (scenario, NATIVE))

    def _found_to_need_long_turns(self) -> bool:
        return any(not reason.needs_the_machine for reason in self.reasons.values())


def choose(index: RunIndex, checks: Checks) -> dict[str, RowChoice]:
    """By workload."""
    reasons = {cell: list(_reasons(index, checks, check)) for cell, check in index.checks.items() if check.settling}
    choices = {name: RowChoice(workload) for name, workload in index.workloads.items()}
    for name, choice in choices.items():
        choice.is_crowded = any(sample.crowded for row in index.rows[name].values() for sample in row.values())
        for scenario in index.plan.scenarios if index.checks else ():
            speakers, own = checks.speaking_for(name, scenario), checks.own(name, scenario)
            found = [reason for check in speakers for reason in reasons[check.workload, check.scenario]]
            choice.settlings[scenario.name] = [each.settling for each in ([own] if own else speakers) if each.settling]
            if own and own.settling and own.settling.outcome == "unsettled":
                choice.unsettled.add(scenario.name)
            elif found:
                choice.reasons[scenario.name] = max(found, key=lambda reason: reason.needs_the_machine)
        choice.most_steps = _most_steps(index, checks, choice.workload)
    return choices


def _most_steps(index: RunIndex, checks: Checks, workload: Workload) -> float:
    """Every scenario runs the steps that the quickest settles in, however slow it is itself."""
    if index.run.header.options.time_budget is None or workload.repeats_one_step:
        return math.inf
    made = filter(None, (checks.own(workload.name, scenario) for scenario in index.plan.scenarios))
    step_s = sum(
        max(each.settling.step_s - index.scenarios[each.scenario].removable_rtt_s, 0) for each in made if each.settling
    )
    return index.plan.time_budget_s / len(index.workloads) / step_s if step_s else math.inf


def _reasons(index: RunIndex, checks: Checks, check: CellSample) -> Iterator[Reason]:
    found, scenario = check.settling, index.scenarios[check.scenario]
    assert found
    if scenario.layer is None and not index.workloads[check.workload].may_be_unsteady:
        return
    if found.outcome != "settled":
        yield Reason(True, "its step time keeps changing")
    if found.slowed:
        yield Reason(True, f"{check.workload} was quicker in its first {found.seconds:.1f} s of load")
    if found.idle_cores > _IDLE_CORES:
        yield Reason(True, f"it keeps {found.idle_cores:.1f} cores busy while it is idle")
    if found.is_uneven and not scenario.runs_alone:
        yield Reason(False, "its steps are too uneven for short turns")
    native = checks.own(check.workload, index.scenarios[NATIVE])
    if scenario.layer and native and native.settling:
        yield from _disagreements(index, check, found.step_s / native.settling.step_s)


def _disagreements(index: RunIndex, check: CellSample, sustained: float) -> Iterator[Reason]:
    together = [pair for pair in index.pairs(check.workload, check.scenario) if not pair[1].alone]
    if any(own.evidence and own.evidence.printed for _, own, _ in together):
        yield Reason(True, "it does not work beside another process")
    clean = [pair for number, *pair in together if not any(why_spoiled(index, number, each) for each in pair)]
    for is_short in (True, False):
        means = [
            [fmean(each.step_ns) for each in pair] for pair in clean if (pair[0].method == SHORT_TURNS) == is_short
        ]
        if not means:
            continue
        own, native = zip(*means, strict=True)
        if len(means) < _ENOUGH_ROUNDS:
            allowed = _EARLY_AGREEMENT if is_short else _WIDEST_AGREEMENT
        else:
            spread = 0.0 if is_short else math.hypot(*(stdev(map(math.log, side)) for side in (own, native)))
            allowed = min(max(_ROUND_SPREADS * spread, _AGREEMENT), _WIDEST_AGREEMENT)
        if abs(math.log((ratio := fmean(own) / fmean(native)) / sustained)) > math.log1p(allowed):
            turns = "short turns" if is_short else "turns beside the others"
            yield Reason(
                not is_short, f"{check.workload} lost {sustained - 1:z.0%} alone and {ratio - 1:z.0%} in {turns}"
            )
