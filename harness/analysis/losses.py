"""The time ratios of a row's cells."""

from harness.analysis.history import History
from harness.analysis.intervals import Ratio, Timing, paired_ratio
from harness.plan.model import NATIVE
from harness.results.records import Visit


def ratio_to_native(history: History, workload: str, scenario: str) -> Ratio | None:
    return paired_ratio(timings(history, workload, scenario), timings(history, workload, NATIVE))


def timings(history: History, workload: str, scenario: str) -> dict[int, Timing]:
    """By round."""
    return {number: _timing(visit) for number, visit in history.visits(workload, scenario).items() if visit.turns}


def _timing(visit: Visit) -> Timing:
    if figures := [turn.figure_ns for turn in visit.turns if turn.figure_ns is not None]:
        return Timing(sum(figures), len(figures))
    return Timing(sum(sum(turn.step_ns) for turn in visit.turns), sum(len(turn.step_ns) for turn in visit.turns))
