"""A whole program, run once a round in each scenario."""

from harness.measure.method import NATIVE_WORKER, Method, gather_evidence, prove_waiting
from harness.measure.sampler import RowSampler
from harness.rpc.requests import TakeTurn

# Holding a server for four times as long would run into programs' own time-outs.
_LONG_COMMAND_S = 5


class WholeCommand(Method):
    def measure(self, row: RowSampler) -> None:
        if row.task.is_new:
            # Or whichever scenario came first would pay for reading the program from disk.
            with row.once_only():
                row.ask(TakeTurn(NATIVE_WORKER, is_check=True))
        row.take(map(TakeTurn, row.alive()))
        # A command is a new process every time, and slow: one causal test is all that it gets.
        if row.task.is_new:
            prove_waiting(
                row, [each for each in row.alive() if row.samples[each].turns[0].mean_step_s <= _LONG_COMMAND_S]
            )
        gather_evidence(row)


METHOD = WholeCommand()
