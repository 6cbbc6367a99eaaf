"""A limiter refills between short turns. So its burst is spent first, and then one long block is timed."""

from harness.measure.method import StepMethod
from harness.measure.sampler import RowSampler
from harness.rpc.requests import TakeTurn

_MIN_BLOCK_S = 0.5


class Sustained(StepMethod):
    def take_turns(self, row: RowSampler) -> None:
        for worker in row.alive():
            warm_up_s = row.scenarios[worker].warm_up_s or 0.0
            row.take([TakeTurn(worker, seconds=max(warm_up_s, _MIN_BLOCK_S), warm_up_s=warm_up_s)])


METHOD = Sustained()
