"""What a method works with: one row's workers in one round, and the samples that it fills."""

import functools
import math
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from harness.analysis.history import History
from harness.analysis.steadiness import RowChoice
from harness.measure.budget import RowCost
from harness.measure.pool import WorkerPool
from harness.plan.model import Scenario, Workload
from harness.results.records import CellSample, Fault, HostLoad, Settling, WorkerId
from harness.rpc.requests import ReadCpuUse, TakeTurn, ToWorker

# No two processes settle quite alike.
_SETTLING_MARGIN = 1.15
# The kernel counts CPU time in hundredths of a second.
_LEAST_LOAD_WINDOW_S = 0.15


class StepCounts(NamedTuple):
    """Of a round's long turns."""

    # Untimed, before the first turn.
    start: int
    warm_up: int
    timed: int


@dataclass
class RowTask:
    """A row's part in one round. Scenarios that run alone get it one after another."""

    workload: Workload
    history: History
    generator: random.Random
    # The time for each cell's short turns.
    share_s: float = 0.0
    # A new row gets the proofs and readings that are made once a run.
    is_new: bool = False
    # Otherwise only native's telemetry is read.
    watches_all: bool = True
    # From 0 to 1: how far into its steps this round starts.
    phase: float = 0.0
    cost: RowCost = field(default_factory=RowCost)
    # Set by whichever scenario comes first.
    counts: StepCounts | None = None
    # For tenants, whose arrivals it seeds, and whose first samples can be steady-state checks too.
    round_number: int = 0
    may_check: bool = False

    @property
    def choice(self) -> RowChoice:
        return self.history.choices[self.workload.name]

    def settling_s(self, scenario: Scenario) -> float:
        found = self.choice.settlings.get(scenario.name, ())
        return max([scenario.warm_up_s, *(each.seconds * self.margin(each) for each in found)])

    def settling_steps(self) -> int:
        """Enough for every scenario of the row, except where the budget has no room for them."""
        found = filter(self.choice.has_room_for, self.choice.all_settlings)
        return math.ceil(max((each.steps * self.margin(each) for each in found), default=0))

    def margin(self, found: Settling) -> float:
        """What still swings does so alike in every process, so each round is timed at another point of the swing."""
        return _SETTLING_MARGIN + self.phase * found.is_uneven


class RowSampler:
    def __init__(self, task: RowTask, pool: WorkerPool, samples: list[CellSample]) -> None:
        self.task, self.pool, self.stopwatch = task, pool, pool.stopwatch
        self.samples = {WorkerId(sample.scenario, sample.tenant): sample for sample in samples}
        self.scenarios = {worker: task.history.scenarios[worker.scenario] for worker in self.samples}
        # For work that later rounds will not repeat, and so need no time for.
        self.once_only = functools.partial(self.stopwatch.adding_to, task.cost.once_s)

    def step_s(self, worker: WorkerId) -> float:
        """As far as it is known. The load's own figure comes from cold steps, taken while others were loading too."""
        sample = self.samples[worker]
        assert sample.loaded
        return fmean(sample.step_ns) / 1e9 if sample.turns else sample.loaded.step_s

    def timed_earlier(self, worker: WorkerId) -> CellSample | None:
        samples = self.task.history.everything(self.samples[worker].workload, worker.scenario)
        return next((sample for sample in reversed(samples) if sample.turns), None)

    @contextmanager
    def noting_host_load(self) -> Iterator[None]:
        """The samples keep the busiest of these stretches."""
        # There are at most two hosts, and native's comes first.
        has_two_hosts = self.task.history.run.header.options.server_host
        workers = dict.fromkeys(self.alive()[:1] + (self.alive()[-1:] if has_two_hosts else []))
        before = dict(self.ask_all(map(ReadCpuUse, workers)))
        yield
        loads = [
            HostLoad(now.cores, max((now.busy_s - now.own_s - (was.busy_s - was.own_s)) / passed_s, 0.0))
            for worker, now in self.ask_all(map(ReadCpuUse, workers))
            if (passed_s := now.clock_s - (was := before[worker]).clock_s) > _LEAST_LOAD_WINDOW_S
        ]
        for sample in self.samples.values():
            sample.host_load = max(
                filter(None, [sample.host_load, *loads]), key=lambda load: load.others_cores - load.cores, default=None
            )

    def alive(self, among: Iterable[WorkerId] | None = None) -> list[WorkerId]:
        workers = self.samples if among is None else among
        # A worker with no fault is down when it was shared with one that had.
        return [
            each for each in workers if each in self.samples and not self.samples[each].fault and self.pool.is_up(each)
        ]

    def untested(self) -> list[WorkerId]:
        """Those whose process has not yet shown that its steps wait for the server."""
        return [each for each in self.alive() if self.pool.owner_of(each) not in self.pool.tested]

    def ask[T](self, request: ToWorker[T]) -> T | None:
        return dict(self.ask_all([request])).get(request.worker)

    def ask_all[T](self, requests: Iterable[ToWorker[T]], in_order: bool = False) -> list[tuple[WorkerId, T]]:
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
