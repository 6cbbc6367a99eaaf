"""Rounds of fresh workers, until the intervals are narrow or the time is spent."""

from msgspec.structs import replace

from harness.analysis.checks import CHECK_COST_S
from harness.analysis.history import History
from harness.analysis.intervals import MIN_ROUNDS
from harness.analysis.method_cautions import method_changes
from harness.analysis.steadiness import LONG_TURNS
from harness.analysis.stopping import Need, needs
from harness.measure.methods import method_named
from harness.measure.pool import WorkerPool
from harness.measure.rounds import Rounds
from harness.measure.sampler import RowSampler, RowTask
from harness.plan.model import Scenario, Workload
from harness.results.records import CellSample, Round

_SLOW_START_S = 5


class Schedule(Rounds):
    def complete(self) -> None:
        self._said: set[str] = set()
        self._has_announced_start = False
        while True:
            history = History(self._run)
            rows = self._next_rows(history)
            if not rows:
                return
            measured = self._begin_round()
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

    def _due_checks(self, history: History) -> list[tuple[Workload, Scenario]]:
        """Their findings decide how a row is measured, so none comes after its first sample."""
        due = [cell for cell in history.steady_checks.pending() if not history.rows[cell[0].name]]
        return due if self._budget.has_room_for_checks(len(due), self._stopwatch.elapsed_s()) else []

    def _check_steady_state(self, measured: Round, history: History) -> History:
        pool, announced = self._new_pool(measured), 0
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
        pool, phase = self._new_pool(measured), self._phase_of(measured)
        cells = len(self._plan.workloads) * sum(not each.swept for each in self._plan.scenarios)
        watches_all = self._budget.has_room_for_telemetry(cells)
        groups: dict[str | None, list[tuple[RowTask, list[Scenario], str]]] = {None: []}
        groups |= {scenario.name: [] for scenario in self._plan.scenarios}
        for (workload, scenarios, *_), share_s in rows:
            choice, is_new = history.choices[workload.name], not history.has_whole_row(workload.name)
            task = RowTask(workload, history, self._generator, share_s, is_new, watches_all, phase)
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
                self._report(measured, task.workload.name + f" under {own[0].label}" * bool(key))
                self._save(measured, measured.samples, self._sample_within_memory(pool, task, own, method, bool(key)))
            self._stop(pool, present)
            pool.probe_links_again(present)
        self._budget.startup_s = sum(pool.startups_s)
        self._save(measured, measured.samples, [])

    def _announce_start(self, seconds: float) -> None:
        if seconds > _SLOW_START_S and not self._has_announced_start:
            self._has_announced_start = True
            round_s = seconds * len(self._plan.scenarios)
            self._progress.say(
                f"The server took {seconds:.0f} s to start. A round starts it afresh in each scenario, so starts alone "
                f"will take about {round_s:.0f} s a round, and an interval takes {MIN_ROUNDS} rounds."
            )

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
        samples = [CellSample(task.workload.name, each.name, name, alone=alone) for each in scenarios]
        method, row = method_named(name), RowSampler(task, pool, samples)
        began_s = self._stopwatch.elapsed_s()
        for worker, fault in pool.start([self._start_for(each, task.workload) for each in row.samples]).items():
            row.samples[worker].fault = fault
        if task.workload.runs_alone and row.alive():
            self._announce_start(self._stopwatch.elapsed_s() - began_s)
        with self._stopwatch.adding_to(task.cost.whole_s):
            method.measure(row)
        if all(sample.fault or pool.is_up(worker) for worker, sample in row.samples.items()):
            return samples
        # One point's fault has ended the worker that it shared. The others are measured again without it.
        faulted = {sample.scenario: sample for sample in samples if sample.fault}
        others = iter(self._sample(pool, task, [each for each in scenarios if each.name not in faulted], name, alone))
        return [faulted.get(each.name) or next(others) for each in scenarios]
