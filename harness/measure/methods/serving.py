"""An LLM server, one scenario at a time. Each is sent the same requests."""

import math
from statistics import fmean

from harness.analysis.intervals import MIN_ROUNDS
from harness.analysis.tails import MIN_STEPS_FOR_P99
from harness.measure.method import Method, gather_evidence, load, prove_waiting, watch_card
from harness.measure.sampler import RowSampler, StepCounts
from harness.rpc.requests import TakeTurn

# The fewest rounds then give a p99 a hundred requests, or a steady one where requests are quick.
_LEAST_REQUESTS, _ENOUGH_REQUESTS = 100 // MIN_ROUNDS, MIN_STEPS_FOR_P99 // MIN_ROUNDS
_TURN_S, _LEAST_CELL_S = 2.0, 5.0
# A batch is as many requests as the concurrency.
_LEAST_BATCHES = 2


class Serving(Method):
    def measure(self, row: RowSampler) -> None:
        task = row.task
        load(row)
        for worker in row.alive():
            task.counts = counts = task.counts or _counts(row)
            settling_s = task.settling_s(row.scenarios[worker])
            turn = TakeTurn(worker, counts.timed, warm_up_steps=counts.start, warm_up_s=settling_s)
            with row.noting_host_load():
                row.take([turn])
        gather_evidence(row)
        if task.is_new:
            prove_waiting(row, row.untested())
            with row.once_only():
                watch_card(row)


def _counts(row: RowSampler) -> StepCounts:
    history, workload = row.task.history, row.task.workload
    earlier = (each for name in history.scenarios for each in history.everything(workload.name, name) if each.turns)
    # At worst a server answers a batch's requests one after another.
    guess_s = max(map(row.step_s, row.alive())) * workload.concurrency
    batch_s = max((fmean(each.step_ns) / 1e9 for each in earlier), default=guess_s)
    wanted = min(max(workload.concurrency * _TURN_S / batch_s, _LEAST_REQUESTS), _ENOUGH_REQUESTS)
    if history.run.header.options.time_budget is not None:
        # Where this bites, the budget has room for one round only.
        cell_s = max(history.plan.time_budget_s / len(history.workloads) / len(history.scenarios), _LEAST_CELL_S)
        wanted = min(wanted, workload.concurrency * cell_s / batch_s)
    # To meet stalls in their true proportion, a turn is long, and each round starts at another point between them.
    blocks = [each.block_steps for each in row.task.choice.all_settlings if each.is_uneven]
    timed = workload.concurrency * max(math.ceil(wanted / workload.concurrency), _LEAST_BATCHES, *blocks)
    start = workload.concurrency * row.task.settling_steps() + int(row.task.phase * timed) if blocks else 0
    return StepCounts(start, 0, timed)


METHOD = Serving()
