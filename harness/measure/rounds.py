"""What every schedule does with a round: begin it, save its samples and logs, and tell the user how far it is."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Protocol

from harness.measure.budget import Budget
from harness.measure.pool import Stopwatch, WorkerPool
from harness.measure.shared_workers import SharedWorkers
from harness.plan.model import Command, LlmServer, Scenario, Workload
from harness.results.records import CellSample, Round, Run, WorkerId
from harness.results.store import RunWriter
from harness.rpc import requests as rpc
from harness.rpc.requests import Agent, require, require_all

_GOLDEN_RATIO = (5**0.5 - 1) / 2
_WORKER_MODULES: dict[type, str] = {Command: "harness.worker.command", LlmServer: "harness.worker.serving"}


def _process_of(workload: Workload) -> str | None:
    """Shipped models share one, and so do a server's concurrencies. A user's code may change anything in its own."""
    if isinstance(workload.source, LlmServer):
        return workload.source.name
    return workload.name if workload.is_users or isinstance(workload.source, Command) else None


class Progress(Protocol):
    def show(self, round_number: int, activity: str, left_s: float) -> None: ...

    def say(self, line: str) -> None: ...


class Rounds(ABC):
    """Adds rounds to a run, which may be one that was interrupted."""

    def __init__(self, run: Run, agent: Agent, writer: RunWriter, stopwatch: Stopwatch, progress: Progress) -> None:
        self._run = run
        self._plan = run.header.plan
        self._agent = SharedWorkers(agent, self._plan)
        self._writer = writer
        self._stopwatch = stopwatch
        self._progress = progress
        self._generator = random.Random(f"{run.header.started} {len(run.rounds)}")
        self._open_links: set[str] = set()
        # When the run is expected to end, and when the user was last told that it would.
        self._end_s = self._announced_end_s = self._plan.time_budget_s
        # Until this process has timed a round, the saved ones say what a round costs.
        typical_round_s = run.rounds[-1].elapsed_s / len(run.rounds) if run.rounds else 0.0
        self._budget = Budget(self._plan.time_budget_s, run.header.options.time_budget is not None, typical_round_s)

    @abstractmethod
    def complete(self) -> None: ...

    def _begin_round(self, coming: Sequence[rpc.StartWorker] = ()) -> Round:
        measured = Round(len(self._run.rounds) + 1, idle_card=require(self._agent, rpc.ReadIdleCard()))
        require(self._agent, rpc.BeginRound(self._budget.left_s(self._stopwatch.elapsed_s()), list(coming)))
        return measured

    def _new_pool(self, measured: Round) -> WorkerPool:
        return WorkerPool(self._agent, measured, self._open_links, self._stopwatch)

    def _phase_of(self, measured: Round) -> float:
        """Starts that are spread evenly meet every part of a cycle, which a few random ones may not."""
        return (random.Random(self._run.header.started).random() + measured.number * _GOLDEN_RATIO) % 1

    def _start_for(self, worker: WorkerId, workload: Workload) -> rpc.StartWorker:
        together = (each.name for each in self._plan.workloads if _process_of(each) == _process_of(workload))
        return rpc.StartWorker(worker, _WORKER_MODULES.get(type(workload.source), "harness.worker"), tuple(together))

    def _expect(self, left_s: float) -> None:
        if not self._budget.is_binding:
            self._end_s = max(self._plan.time_budget_s, self._stopwatch.elapsed_s() + left_s)
        if left_s and self._end_s > 1.25 * self._announced_end_s:
            self._announced_end_s = self._end_s
            self._progress.say(
                f"Every cell will have an interval in about {left_s:.0f} s; --time-budget ends it sooner."
            )

    def _stop(self, pool: WorkerPool, scenarios: list[Scenario]) -> None:
        pool.stop(scenario.name for scenario in scenarios)
        for name, log in self._read_logs(scenario.name for scenario in scenarios).items():
            self._writer.append_log(name, log)

    def _read_logs(self, scenarios: Iterable[str]) -> dict[str, str]:
        """All at once, so that each point of a shared worker gets the text."""
        names = list(scenarios)
        return dict(zip(names, require_all(self._agent, [rpc.ReadLog(name) for name in names]), strict=True))

    def _save(self, measured: Round, kept: list[CellSample], samples: list[CellSample]) -> None:
        logs = self._read_logs(sample.scenario for sample in samples)
        for sample in samples:
            heading = f"=== round {measured.number}, {sample.workload}, {sample.method}\n"
            fault = f"{sample.fault.status}: {sample.fault.cause}\n" if sample.fault else ""
            self._writer.append_log(sample.scenario, heading + logs[sample.scenario] + fault)
            for number, turn in enumerate(sample.turns, 1):
                while turn.files:
                    name, text = turn.files.popitem()
                    self._writer.keep_file(sample.scenario, f"round{measured.number}-turn{number}-{name}", text)
        if len(self._run.rounds) < measured.number:
            self._run.rounds.append(measured)
        kept += samples
        measured.elapsed_s = self._stopwatch.elapsed_s()
        self._writer.save_round(measured)

    def _report(self, measured: Round, activity: str) -> None:
        self._progress.show(measured.number, activity, max(self._end_s - self._stopwatch.elapsed_s(), 0.0))
