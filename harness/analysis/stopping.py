"""Which cells need more rounds."""

import math
from statistics import fmean
from typing import NamedTuple

import numpy as np

from harness.analysis.history import History
from harness.analysis.intervals import MIN_ROUNDS, round_variance_within
from harness.analysis.proofs import WITH_FIGURES, Verdict, judge_row
from harness.plan.model import NATIVE, Scenario, Workload

# One probe on a busy machine, or one pair of native runs, can mislead. Such a cell gets more rounds to clear itself.
_ROUNDS_TO_CLEAR = {"off-target": 3, "wrong-output": 2}
# Of the variance that a round may have. The rest is for what differs between processes.
_TURNS_PART = 0.1
_FINEST_TARGET = 1e-6
# On a machine that spoils most rounds, a run still ends.
_MAX_ATTEMPTS, _ATTEMPTS_AFTER_A_PAUSE = 3 * MIN_ROUNDS, 3


class Need(NamedTuple):
    """A row goes on as a whole, so that the times in it come from the same rounds and divide to give its losses."""

    workload: Workload
    scenarios: list[Scenario]
    half_width: float
    rounds: int
    # For each cell in a round. With these, noise between turns leaves room to reach the target in five rounds.
    turns_wanted: float


def needs(history: History) -> list[Need]:
    """The most urgent first."""
    rows = [need for workload in history.plan.workloads if (need := _need(history, workload))]
    return sorted(rows, key=lambda need: (need.rounds > 0, -need.half_width, -need.rounds))


def _need(history: History, workload: Workload) -> Need | None:
    verdicts = judge_row(history, workload.name)
    live = [each for each in history.plan.scenarios if is_live(history, workload.name, each.name, verdicts[each.name])]
    if not live or live[0].name != NATIVE:
        return None
    fewest = min(rounds_done(history, workload.name, scenario.name) for scenario in live)
    if len(history.plan.scenarios) == 1:
        return Need(workload, live, math.inf, fewest, 0) if fewest < MIN_ROUNDS else None
    metrics = {each.metric for each in workload.measures or [workload.measure]}
    ratios = [history.ratio_to_native(workload.name, each.name, metric) for each in live[1:] for metric in metrics]
    widest = max((ratio.loss().half_width if ratio else math.inf for ratio in ratios), default=0.0)
    if widest <= history.plan.ci_width and fewest:
        return None
    native, *others = (_turn_variance(history, workload.name, scenario.name) for scenario in live)
    allowed = _TURNS_PART * round_variance_within(max(history.plan.ci_width, _FINEST_TARGET))
    return Need(workload, live, widest, fewest, (native + max(others, default=0.0)) / allowed)


def rounds_done(history: History, workload: str, scenario: str) -> int:
    """As far as they oblige the run to go on."""
    attempts, spoiled = len(history.attempts(workload, scenario)), history.spoiled[workload, scenario]
    if attempts >= _MAX_ATTEMPTS:
        return attempts
    # A pause can multiply a figure, so even a run that is out of time tries again.
    is_paused = history.counts_spoiled(workload, scenario) and any(each.kind == "pause" for each in spoiled.values())
    return 0 if is_paused and attempts < _ATTEMPTS_AFTER_A_PAUSE else len(history.samples(workload, scenario))


def _turn_variance(history: History, workload: str, scenario: str) -> float:
    """Relative, between the turns of one process."""
    rounds = [sample.turns for sample in history.samples(workload, scenario).values() if len(sample.turns) > 1]
    means = [np.array([turn.mean_step_s for turn in turns]) for turns in rounds]
    return fmean(np.var(each / each.mean(), ddof=1) for each in means) if means else 0.0


def is_live(history: History, workload: str, scenario: str, verdict: Verdict) -> bool:
    tries = sum(scenario in row for row in history.rows[workload].values())
    return verdict.status in (*WITH_FIGURES, "pending") or tries < _ROUNDS_TO_CLEAR.get(verdict.status, 0)
