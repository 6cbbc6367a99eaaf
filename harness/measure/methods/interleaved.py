"""Scenarios that are up together take many short turns, so that the host's drift cancels."""

import math
import random
from statistics import fmean

from harness.measure.method import StepMethod
from harness.measure.sampler import RowSampler
from harness.results.records import CellSample, WorkerId
from harness.rpc.requests import TakeTurn

# A shared host changes speed within a tenth of a second, so many short turns cancel more noise than a few long ones.
_STEPS = 3
_MIN_TURN_S, _MAX_TURN_S = 0.008, 0.02
# Another worker has just had the core and the device. This brings the caches back, unless a step is so long that they
# make no difference.
_WARM_UP_S = 0.008
_LONG_STEP_S = 0.1


class Interleaved(StepMethod):
    def take_turns(self, row: RowSampler) -> None:
        cost, generator = row.task.cost, row.task.generator
        cells, began = len(row.alive()), row.stopwatch.elapsed_s()
        while workers := row.alive():
            step_s = {worker: _step_s(row.samples[worker]) for worker in workers}
            row.take([short_turn(worker, step_s, generator) for worker in balanced_order(workers, generator)])
            if row.stopwatch.elapsed_s() - began >= row.task.share_s * cells:
                break
        cost.cells += cells
        cost.turns += sum(len(sample.turns) for sample in row.samples.values())
        cost.turns_s += row.stopwatch.elapsed_s() - began


def balanced_order(workers: list[WorkerId], generator: random.Random) -> list[WorkerId]:
    """A shuffle and then its reverse, so that a steady drift weighs on every scenario alike."""
    order = generator.sample(workers, len(workers))
    return [*order, *reversed(order)]


def short_turn(worker: WorkerId, step_s: dict[WorkerId, float], generator: random.Random) -> TakeTurn:
    """It is counted in steps. Ended by the clock, a quick scenario would fit more steps into the host's quick moments
    than a slow one can, and a stall that comes every so many steps could end each warm-up and never be timed.
    """
    seconds, own_s = min(max(_STEPS * min(step_s.values()), _MIN_TURN_S), _MAX_TURN_S), step_s[worker]
    # One more at random, or such a stall could still keep its place in every turn.
    warm_up_steps = math.ceil(_WARM_UP_S / own_s) + generator.randint(0, 1) if own_s < _LONG_STEP_S else 0
    return TakeTurn(worker, steps=math.ceil(seconds / own_s), warm_up_steps=warm_up_steps)


def _step_s(sample: CellSample) -> float:
    """The load's own figure comes from cold steps, taken while the other scenarios were loading too."""
    assert sample.loaded
    return fmean(sample.step_ns) / 1e9 if sample.turns else sample.loaded.step_s


METHOD = Interleaved()
