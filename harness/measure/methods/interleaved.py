"""Scenarios that are up together take many short turns, so that the host's drift cancels."""

import math
import random
from collections.abc import Collection
from statistics import fmean

from harness.measure.method import StepMethod, balanced_order, turns_up_to_start
from harness.measure.sampler import RowSampler
from harness.rpc.requests import TakeTurn

# A shared host changes speed within a tenth of a second, so many short turns cancel more noise than a few long ones.
_TURN_S = 0.004
# Another worker has just had the core and the device, and it takes this long to bring the caches back.
_WARM_UP_S = 0.004
# They cost a launch-bound turn's first step 0.8 ms and its second 0.1 ms, which in steps this long is under 1%.
_LONG_STEP_S, _MEDIUM_STEP_S = 0.1, 0.015
# All take as many steps. The quickest gets this part of those times, unless the slowest would take that multiple.
_QUICKEST_PART, _SLOWEST_TIMES = 1 / 2, 40
# Rounds start anywhere in this much of a workload whose steps may differ.
_START_RANGE_S = 0.15


class Interleaved(StepMethod):
    def take_turns(self, row: RowSampler) -> None:
        task, cells = row.task, len(row.alive())
        began = row.stopwatch.elapsed_s()
        while workers := row.alive():
            step_s = {worker: row.step_s(worker) for worker in workers}
            order, turns = balanced_order(workers, task.generator), []
            for half in (order[: len(workers)], order[len(workers) :]):
                steps, warm_up = short_turn(step_s.values(), task.generator)
                for each in half:
                    # Where all steps are the same work, each scenario can have the warm-up that suits it.
                    own_s = step_s[each] if task.workload.repeats_one_step else min(step_s.values())
                    turns.append(TakeTurn(each, steps, warm_up_steps=_warm_up_steps(own_s, warm_up)))
            row.take(turns)
            if row.stopwatch.elapsed_s() - began >= task.share_s * cells:
                break
        task.cost.cells += cells
        task.cost.turns += sum(len(sample.turns) for sample in row.samples.values())
        task.cost.turns_s += row.stopwatch.elapsed_s() - began

    def settle(self, row: RowSampler) -> None:
        """Past what a workload or product does only at first, and on to this round's start."""
        task, workers = row.task, row.alive()
        if task.workload.repeats_one_step:
            seconds = {worker: task.settling_s(row.scenarios[worker]) for worker in workers}
            row.ask_all((TakeTurn(worker, warm_up_s=own) for worker, own in seconds.items() if own), in_order=True)
        elif workers:
            start = task.settling_steps() + int(task.phase * max(_START_RANGE_S / max(map(row.step_s, workers)), 2))
            turns = (turn for worker in workers if start for turn in turns_up_to_start(row, worker, start))
            row.ask_all(turns, in_order=True)


def short_turn(step_s: Collection[float], generator: random.Random) -> tuple[int, int]:
    """Its timed steps, and those of its warm-up. Ended by the clock, a quick scenario would fit more steps into the
    host's quick moments than a slow one can, and would run other steps than it does.
    """
    quickest, typical, slowest = min(step_s), fmean(step_s), max(step_s)

    def steps_for(seconds: float) -> int:
        return math.ceil(seconds * min(max(1 / typical, _QUICKEST_PART / quickest), _SLOWEST_TIMES / slowest))

    # One more at random, or a stall that comes every so many steps could keep its place in every turn.
    return (
        (steps_for(_TURN_S) + (generator.random() < 1 / 3), steps_for(_WARM_UP_S))
        if quickest < _LONG_STEP_S
        else (1, 0)
    )


def _warm_up_steps(step_s: float, usual: int) -> int:
    if step_s < _MEDIUM_STEP_S:
        return max(usual, int(_QUICKEST_PART * _WARM_UP_S / step_s), 2)
    return usual if step_s < _LONG_STEP_S else 0


METHOD = Interleaved()
