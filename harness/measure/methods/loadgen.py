"""MLCommons LoadGen drives the steps. Each scenario runs two of its tests, in a balanced order."""

from harness.measure.method import StepMethod, balanced_order
from harness.measure.sampler import RowSampler
from harness.rpc.requests import RunLoadGen


class LoadGen(StepMethod):
    def take_turns(self, row: RowSampler) -> None:
        for worker in balanced_order(row.alive(), row.task.generator):
            settling_s = 0.0 if row.samples[worker].turns else row.task.settling_s(row.scenarios[worker])
            row.take([RunLoadGen(worker, warm_up_steps=2, warm_up_s=settling_s)])


METHOD = LoadGen()
