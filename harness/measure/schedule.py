"""Rounds of fresh workers, until the intervals are narrow or the time is spent."""

import random
from collections.abc import Iterable
from typing import Protocol

from msgspec.structs import replace

from harness.analysis.checks import CHECK_COST_S
from harness.analysis.history import History
from harness.analysis.method_cautions import method_changes
from harness.analysis.steadiness import LONG_TURNS
from harness.analysis.stopping import Need, needs
from harness.measure.budget import Budget
from harness.measure.methods import method_named
from harness.measure.pool import Stopwatch, WorkerPool
from harness.measure.sampler import RowSampler, RowTask
from harness.measure.shared_workers import SharedWorkers
from harness.plan.model import Scenario, Workload
from harness.results.records import CellSample, Round, Run
from harness.results.store import RunWriter
from harness.rpc import requests as rpc
from harness.rpc.requests import Agent, require, require_all

_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Progress(Protocol):
    def show(self, round_number: int, activity: str, left_s: float) -> None: ...

    def say(self, line: str) -> None: ...


class Schedule:
    """Adds rounds to a run, which may be one that was interrupted."""

    def __init__(self, run: Run, agent: Agent, writer: RunWriter, stopwatch: Stopwatch, progress: Progress) -> None:
        self._run = run
        self._plan = run.header.plan
        self._agent = SharedWorkers(agent, self._plan)
        self._writer = writer
        self._stopwatch = stopwatch
        self._progress = progress
        self._generator = random.Random(f"{run.header.started} {len(run.rounds)}")
        self._first_phase = random.Random(run.header.started).random()
        self._open_links: set[str] = set()
        self._said: set[str] = set()
        # When the run is expected to end, and when the user was last told that it would.
        self._end_s = self._announced_end_s = self._plan.time_budget_s
        # Until this process has timed a round, the saved ones say what a round costs.
        typical_round_s = run.rounds[-1].elapsed_s / len(run.rounds) if run.rounds else 0.0
        self._budget = Budget(self._plan.time_budget_s, run.header.options.time_budget is not None, typical_round_s)
        watched_cells = len(self._plan.workloads) * sum(not each.swept for each in self._plan.scenarios)
        self._watches_all = self._budget.has_room_for_telemetry(watched_cells)

    def complete(self) -> None:
        while True:
            history = History(self._run)
            rows = self._next_rows(history)
            if not rows:
                return
            measured = Round(len(self._run.rounds) + 1, idle_card=require(self._agent, rpc.ReadIdleCard()))
            require(self._agent, rpc.BeginRound(self._budget.left_s(self._stopwatch.elapsed_s())))
            if self._due_checks(history):
                history = self._check_steady_state(measured, history)
                rows = self._next_rows(history)
            self._measure_round(measured, history, rows)

    def _next_rows(self, history: History) -> list[tuple[Need, float]]:
        """In the plan's order, each with the share of its cells."""
        for line in (line for line in method_changes(history) if line not in self._said):
            self._said.add(line)
            self._progress.say(line)
        wanting = {need.workload.name: need for need in needs(history)}
        self._expect(self._budget.owed_s(list(wanting.values())))
        shares = self._budget.next_round(list(wanting.values()), self._stopwatch.elapsed_s())
        return [(wanting[name], shares[name]) for name in history.workloads if name in shares]

    def _expect(self, left_s: float) -> None:
        if not self._budget.is_binding:
            self._end_s = max(self._plan.time_budget_s, self._stopwatch.elapsed_s() + left_s)
        if left_s and self._end_s > 1.25 * self._announced_end_s:
            self._announced_end_s = self._end_s
            self._progress.say(
                f"Every cell will have an interval in about {left_s:.0f} s; --time-budget ends it sooner."
            )

    def _due_checks(self, history: History) -> list[tuple[Workload, Scenario]]:
        """Their findings decide how a row is measured, so none comes after its first sample."""
        due = [cell for cell in history.steady_checks.pending() if not history.rows[cell[0].name]]
        return due if self._budget.has_room_for_checks(len(due), self._stopwatch.elapsed_s()) else []

    def _check_steady_state(self, measured: Round, history: History) -> History:
        pool, announced = WorkerPool(self._agent, measured, self._open_links, self._stopwatch), 0
        latest: Scenario | None = None
        while due := self._due_checks(history):
            if len(due) > announced:
                self._progress.say(f"Checking steady state, one cell at a time: about {len(due) * CHECK_COST_S:.0f} s.")
            announced = len(due) - 1
            self._expect(len(due) * CHECK_COST_S)
            workload, scenario = due[0]
            self._report(measured, f"checking {workload.name} under {scenario.label}")
            if scenario != latest:
                self._stop(pool, [latest] if latest else [])
                pool.prepare_links([latest := scenario])
            checked = self._sample(pool, RowTask(workload, history, self._generator), [scenario], "steady_check", True)
            self._save(measured, measured.checks, checked)
            history = History(self._run)
        self._stop(pool, [latest] if latest else [])
        return history

    def _measure_round(self, measured: Round, history: History, rows: list[tuple[Need, float]]) -> None:
        measured.planned = {need.workload.name: [scenario.name for scenario in need.scenarios] for need, _ in rows}
        pool = WorkerPool(self._agent, measured, self._open_links, self._stopwatch)
        # Starts that are spread evenly meet every part of a cycle, which a few random ones may not.
        phase = (self._first_phase + measured.number * _GOLDEN_RATIO) % 1
        groups: dict[str | None, list[tuple[RowTask, list[Scenario], str]]] = {None: []}
        groups |= {scenario.name: [] for scenario in self._plan.scenarios}
        for (workload, scenarios, *_), share_s in rows:
            choice, is_new = history.choices[workload.name], not history.has_whole_row(workload.name)
            task = RowTask(workload, history, self._generator, share_s, is_new, self._watches_all, phase)
            self._budget.rows[workload.name] = task.cost
            for key in groups:
                if own := [each for each in scenarios if (each.name if choice.is_alone(each) else None) == key]:
                    groups[key].append((task, own, choice.method(own[0], scenarios)))
        self._report(measured, "starting")
        # A scenario that runs alone follows native in odd rounds, and leads in even ones.
        for key in groups if measured.number % 2 else reversed(groups):
            present = [each for each in self._plan.scenarios if any(each in own for _, own, _ in groups[key])]
            pool.prepare_links(present)
            for task, own, method in groups[key]:
                self._report(measured, task.workload.name)
                self._save(measured, measured.samples, self._sample_within_memory(pool, task, own, method, bool(key)))
            self._stop(pool, present)
            pool.probe_links_again(present)
        self._budget.startup_s = sum(pool.startups_s)
        self._save(measured, measured.samples, [])

    def _sample_within_memory(
        self, pool: WorkerPool, task: RowTask, scenarios: list[Scenario], method: str, alone: bool
    ) -> list[CellSample]:
        """A model that runs out of memory beside the other scenarios' copies is tried again with one at a time."""
        samples = self._sample(pool, task, scenarios, method, alone)
        starved = {sample.scenario for sample in samples if sample.fault and sample.fault.out_of_memory}
        if not starved or len(scenarios) == 1:
            return samples
        method, order = task.workload.method or LONG_TURNS, self._generator.sample(scenarios, len(scenarios))
        samples = [self._sample(pool, task, [each], method, alone=True)[0] for each in order]
        # If it runs out of memory alone too, sharing was not the cause.
        crowded = any(sample.scenario in starved and not sample.fault for sample in samples)
        return [replace(sample, crowded=crowded) for sample in samples]

    def _sample(
        self, pool: WorkerPool, task: RowTask, scenarios: list[Scenario], name: str, alone: bool
    ) -> list[CellSample]:
        method, row = method_named(name), RowSampler(task, pool, scenarios, name, alone)
        # A user's code may change anything in its process, so it shares that with no other row.
        shared = [each for each in self._plan.workloads if not each.is_users]
        names = tuple(each.name for each in ([task.workload] if task.workload.is_users else shared))
        for worker, fault in pool.start(list(row.samples), method.worker_module, names).items():
            row.samples[worker].fault = fault
        with self._stopwatch.adding_to(task.cost.whole_s):
            method.measure(row)
        samples = list(row.samples.values())
        if all(sample.fault or pool.is_up(worker) for worker, sample in row.samples.items()):
            return samples
        # One point's fault has ended the worker that it shared. The others are measured again without it.
        faulted = {sample.scenario: sample for sample in samples if sample.fault}
        others = iter(self._sample(pool, task, [each for each in scenarios if each.name not in faulted], name, alone))
        return [faulted.get(each.name) or next(others) for each in scenarios]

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
