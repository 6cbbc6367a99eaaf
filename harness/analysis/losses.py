"""The time ratios of a row's cells."""

from harness.analysis.history import History
from harness.analysis.intervals import Ratio, Timing, paired_ratio
from harness.plan.model import NATIVE


def ratio_to_native(history: History, workload: str, scenario: str) -> Ratio | None:
    return paired_ratio(_timings(history, workload, scenario), _timings(history, workload, NATIVE))


def _timings(history: History, workload: str, scenario: str) -> dict[int, Timing]:
    return {
        number: Timing(sum(sum(turn.step_ns) for turn in visit.turns), sum(len(turn.step_ns) for turn in visit.turns))
        for number, visit in history.visits(workload, scenario).items()
        if visit.turns
    }
