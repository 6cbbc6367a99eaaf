"""MLCommons LoadGen drives the steps. Each scenario runs two of its tests, in a balanced order."""

from harness.measure.method import StepMethod
from harness.measure.methods.interleaved import balanced_order
from harness.measure.sampler import RowSampler
from harness.rpc.requests import RunLoadGen


class LoadGen(StepMethod):
    def take_turns(self, row: RowSampler) -> None:
        for worker in balanced_order(row.alive(), row.task.generator):
            warm_up_s = row.scenarios[worker].warm_up_s or 0.0
            row.take([RunLoadGen(worker, seconds=warm_up_s, warm_up_steps=2, warm_up_s=warm_up_s)])


METHOD = LoadGen()
