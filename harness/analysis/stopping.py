"""Which cells need more rounds."""

import math
from typing import NamedTuple

from harness.analysis.history import History
from harness.analysis.intervals import MIN_ROUNDS
from harness.analysis.losses import ratio_to_native
from harness.analysis.proofs import Verdict, judge_row
from harness.plan.model import NATIVE, Scenario, Workload
from harness.results.records import Run

# One probe on a busy machine, or one pair of native runs, can mislead. Such a cell gets more rounds to clear itself.
_ROUNDS_TO_CLEAR = {"off-target": 3, "wrong-output": 2}


class Need(NamedTuple):
    """A row goes on as a whole, so that the times in it come from the same rounds and divide to give its losses."""

    workload: Workload
    scenarios: list[Scenario]
    half_width: float
    rounds: int


def needs(run: Run) -> list[Need]:
    """The most urgent first."""
    history = History(run)
    rows = [need for workload in history.plan.workloads if (need := _need(history, workload))]
    return sorted(rows, key=lambda need: (need.rounds > 0, -need.half_width, -need.rounds))


def _need(history: History, workload: Workload) -> Need | None:
    verdicts = judge_row(history, workload.name)
    rounds = {name: len(history.visits(workload.name, name)) for name in verdicts}
    live = [each for each in history.plan.scenarios if _is_live(verdicts[each.name], rounds[each.name])]
    if not live or live[0].name != NATIVE:
        return None
    fewest = min(rounds[scenario.name] for scenario in live)
    if len(history.plan.scenarios) == 1:
        return Need(workload, live, math.inf, fewest) if fewest < MIN_ROUNDS else None
    ratios = [ratio_to_native(history, workload.name, scenario.name) for scenario in live[1:]]
    widest = max((ratio.loss().half_width if ratio else math.inf for ratio in ratios), default=0.0)
    return Need(workload, live, widest, fewest) if widest > history.plan.ci_width else None


def _is_live(verdict: Verdict, rounds: int) -> bool:
    return verdict.status in ("ok", "pending") or rounds < _ROUNDS_TO_CLEAR.get(verdict.status, 0)
