"""Rounds of fresh workers, until the intervals are narrow or the time is spent."""

import random
from collections.abc import Callable

from msgspec.structs import replace

from harness.analysis.history import History
from harness.analysis.stopping import Need, needs
from harness.measure.budget import Budget, RowCost
from harness.measure.methods import method_named
from harness.measure.pool import Stopwatch, WorkerPool
from harness.measure.sampler import RowSampler, RowTask
from harness.plan.model import Scenario
from harness.results.records import CellSample, Round, Run
from harness.results.store import RunWriter
from harness.rpc import requests as rpc
from harness.rpc.requests import Agent, require

# Called with the round's number, what is being measured and the seconds left at most.
Progress = Callable[[int, str, float], None]


class Schedule:
    """Adds rounds to a run, which may be one that was interrupted."""

    def __init__(self, run: Run, agent: Agent, writer: RunWriter, stopwatch: Stopwatch, progress: Progress) -> None:
        self._run = run
        self._plan = run.header.plan
        self._agent = agent
        self._writer = writer
        self._stopwatch = stopwatch
        self._progress = progress
        self._generator = random.Random(f"{run.header.started} {len(run.rounds)}")
        self._open_links: set[str] = set()
        # Until this process has timed a round, the saved ones say what a round costs.
        typical_round_s = run.rounds[-1].elapsed_s / len(run.rounds) if run.rounds else 0.0
        self._budget = Budget(self._plan.time_budget_s, startup_s=typical_round_s)

    def complete(self) -> None:
        while True:
            wanting = {need.workload.name: need for need in needs(self._run)}
            shares = self._budget.next_round(list(wanting.values()), self._stopwatch.elapsed_s())
            if not shares:
                return
            self._measure_round([wanting[each.name] for each in self._plan.workloads if each.name in shares], shares)

    def _measure_round(self, rows: list[Need], shares: dict[str, float]) -> None:
        history = History(self._run)
        measured = Round(len(self._run.rounds) + 1, idle_card=require(self._agent, rpc.ReadIdleCard()))
        require(self._agent, rpc.BeginRound())
        measured.planned = {need.workload.name: [scenario.name for scenario in need.scenarios] for need in rows}
        pool = WorkerPool(self._agent, measured, self._open_links, self._stopwatch)
        tasks = [
            RowTask(
                row, shares[row.name], not history.has_whole_row(row.name), RowCost(), self._generator, self._run.header
            )
            for row, *_ in rows
        ]
        scenarios = [each for each in self._plan.scenarios if any(each in need.scenarios for need in rows)]
        self._report(measured, "starting")
        for group in _groups(scenarios, measured.number):
            pool.prepare_links(group)
            for need, task in zip(rows, tasks, strict=True):
                if present := [scenario for scenario in group if scenario in need.scenarios]:
                    self._report(measured, need.workload.name)
                    self._save(measured, self._sample_within_memory(pool, task, present))
            pool.stop(scenario.name for scenario in group)
            for scenario in group:
                self._writer.append_log(scenario.name, require(self._agent, rpc.ReadLog(scenario.name)))
        self._budget.startup_s = sum(pool.startups_s)
        self._budget.rows |= {task.workload.name: task.cost for task in tasks}

    def _sample_within_memory(self, pool: WorkerPool, task: RowTask, scenarios: list[Scenario]) -> list[CellSample]:
        """A model that runs out of memory beside the other scenarios' copies is loaded by one at a time."""
        earlier = (sample for measured in self._run.rounds for sample in measured.samples)
        if (
            not any(sample.crowded and sample.workload == task.workload.name for sample in earlier)
            or len(scenarios) == 1
        ):
            samples = self._sample(pool, task, scenarios)
            starved = {sample.scenario for sample in samples if sample.fault and sample.fault.out_of_memory}
            if not starved or len(scenarios) == 1:
                return samples
        else:
            starved = {scenario.name for scenario in scenarios}
        samples = [self._sample(pool, task, [each])[0] for each in self._generator.sample(scenarios, len(scenarios))]
        # If it runs out of memory alone too, sharing was not the cause.
        crowded = any(sample.scenario in starved and not sample.fault for sample in samples)
        return [replace(sample, crowded=crowded) for sample in samples]

    def _sample(self, pool: WorkerPool, task: RowTask, scenarios: list[Scenario]) -> list[CellSample]:
        name = task.workload.method_under(scenarios[0])
        method, row = method_named(name), RowSampler(task, pool, scenarios, name)
        names = tuple(workload.name for workload in self._plan.workloads)
        for worker, fault in pool.start(list(row.samples), method.worker_module, names).items():
            row.samples[worker].fault = fault
        with self._stopwatch.adding_to(task.cost.whole_s):
            method.measure(row)
        return list(row.samples.values())

    def _save(self, measured: Round, samples: list[CellSample]) -> None:
        for sample in samples:
            heading = f"=== round {measured.number}, {sample.workload}\n"
            fault = f"{sample.fault.status}: {sample.fault.cause}\n" if sample.fault else ""
            log = require(self._agent, rpc.ReadLog(sample.scenario))
            self._writer.append_log(sample.scenario, heading + log + fault)
            for number, turn in enumerate(sample.turns, 1):
                while turn.files:
                    name, text = turn.files.popitem()
                    self._writer.keep_file(sample.scenario, f"round{measured.number}-turn{number}-{name}", text)
        if not measured.samples:
            self._run.rounds.append(measured)
        measured.samples += samples
        measured.elapsed_s = self._stopwatch.elapsed_s()
        self._writer.save_round(measured)

    def _report(self, measured: Round, activity: str) -> None:
        self._progress(measured.number, activity, max(self._plan.time_budget_s - self._stopwatch.elapsed_s(), 0.0))


def _groups(scenarios: list[Scenario], round_number: int) -> list[list[Scenario]]:
    """Scenarios that are up together. One that runs alone follows native in odd rounds and leads in even ones."""
    groups = [[each for each in scenarios if not each.runs_alone], *([each] for each in scenarios if each.runs_alone)]
    return [group for group in (groups if round_number % 2 else groups[::-1]) if group]
