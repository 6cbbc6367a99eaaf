"""What a method works with: one row's workers in one round, and the samples that it fills."""

import functools
import random
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from harness.measure.budget import RowCost
from harness.measure.pool import WorkerPool
from harness.plan.model import Scenario, Workload
from harness.results.records import CellSample, Fault, Header, WorkerId
from harness.rpc.requests import TakeTurn, ToWorker

T = TypeVar("T")


class RowTask(NamedTuple):
    """A row's part in one round."""

    workload: Workload
    # The time for each cell's turns.
    share_s: float
    # A new row gets the checks that are made once a run.
    is_new: bool
    cost: RowCost
    generator: random.Random
    header: Header


class RowSampler:
    def __init__(self, task: RowTask, pool: WorkerPool, scenarios: list[Scenario], method: str) -> None:
        self.task, self.pool, self.stopwatch = task, pool, pool.stopwatch
        self.scenarios = {WorkerId(scenario.name): scenario for scenario in scenarios}
        self.samples = {each: CellSample(task.workload.name, each.scenario, method) for each in self.scenarios}
        # For work that later rounds will not repeat, and so need no time for.
        self.once_only = functools.partial(self.stopwatch.adding_to, task.cost.once_s)

    def alive(self, among: Iterable[WorkerId] | None = None) -> list[WorkerId]:
        workers = self.samples if among is None else among
        return [worker for worker in workers if worker in self.samples and self.samples[worker].fault is None]

    def ask(self, request: ToWorker[T]) -> T | None:
        return dict(self.ask_all([request])).get(request.worker)

    def ask_all(self, requests: Iterable[ToWorker[T]], in_order: bool = False) -> list[tuple[WorkerId, T]]:
        """Workers that have faulted are passed over."""
        waiting, answered = list(requests), []
        while waiting := [request for request in waiting if self.alive([request.worker])]:
            answers: list[T | Fault] = self.pool.ask_all(waiting, in_order)
            for request, answer in zip(waiting, answers, strict=False):
                if isinstance(answer, Fault):
                    self.drop(request.worker, answer)
                else:
                    answered.append((request.worker, answer))
            waiting = waiting[len(answers) :]
        return answered

    def take(self, turns: Iterable[TakeTurn]) -> None:
        """One after another, each into its worker's sample."""
        for worker, turn in self.ask_all(turns, in_order=True):
            self.samples[worker].turns.append(turn)

    def drop(self, worker: WorkerId, fault: Fault) -> None:
        """A worker that faults is out of this row, and starts afresh for the next."""
        self.samples[worker].fault = fault
        self.pool.stop([worker.scenario])
