"""Rounds of fresh workers, until the intervals are narrow or the time is spent."""

import random
from collections.abc import Callable
from typing import Protocol

from harness import protocol
from harness.analysis.history import History
from harness.analysis.stopping import Need, needs
from harness.measure.budget import Budget, RowCost
from harness.measure.crew import Crew, Stopwatch
from harness.measure.sitting import Agenda, Sitting
from harness.plan.model import Plan, Scenario, Workload
from harness.protocol import Agent, require
from harness.results.records import Round, Run, Visit


class Recorder(Protocol):
    def save_round(self, measured: Round) -> None: ...

    def append_log(self, scenario: str, text: str) -> None: ...

    def keep_file(self, scenario: str, name: str, text: str) -> None: ...


# Called with the round's number, what is being measured and the seconds left at most.
Progress = Callable[[int, str, float], None]


class Schedule:
    """Adds rounds to a run, which may be one that was interrupted."""

    def __init__(self, run: Run, agent: Agent, recorder: Recorder, stopwatch: Stopwatch, progress: Progress) -> None:
        self._run = run
        self._plan = run.header.plan
        self._agent = agent
        self._recorder = recorder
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
        measured = Round(len(self._run.rounds) + 1, idle_card=require(self._agent, protocol.ReadIdleCard()))
        measured.planned = {need.workload.name: [scenario.name for scenario in need.scenarios] for need in rows}
        crew = Crew(self._agent, measured, self._open_links, self._stopwatch)
        scenarios = [each for each in self._plan.scenarios if any(each in need.scenarios for need in rows)]
        self._report(measured, "starting")
        costs = {need.workload.name: RowCost() for need in rows}
        for group in _groups(self._plan, scenarios, measured.number):
            crew.prepare_links(group)
            for need in rows:
                if present := [scenario for scenario in group if scenario in need.scenarios]:
                    self._report(measured, need.workload.name)
                    agenda = _agenda(history, measured, need.workload, present, shares[need.workload.name])
                    self._save(measured, self._visit(crew, need.workload, present, agenda, costs[need.workload.name]))
            crew.stop(scenario.name for scenario in group)
            for scenario in group:
                self._recorder.append_log(scenario.name, require(self._agent, protocol.ReadLog(scenario.name)))
        self._budget.startup_s = crew.startup_s
        self._budget.rows |= costs

    def _visit(
        self, crew: Crew, workload: Workload, scenarios: list[Scenario], agenda: Agenda, cost: RowCost
    ) -> list[Visit]:
        def sit(together: list[Scenario]) -> list[Visit]:
            sitting = Sitting(crew, workload, together, agenda, cost)
            sitting.run(self._generator)
            return list(sitting.visits.values())

        earlier = (visit for measured in self._run.rounds for visit in measured.visits)
        if not any(visit.crowded and visit.workload == workload.name for visit in earlier) or len(scenarios) == 1:
            visits = sit(scenarios)
            starved = {visit.scenario for visit in visits if visit.fault and visit.fault.out_of_memory}
            if not starved or len(scenarios) == 1:
                return visits
        else:
            starved = {scenario.name for scenario in scenarios}
        visits = [visit for scenario in self._generator.sample(scenarios, len(scenarios)) for visit in sit([scenario])]
        # If it runs out of memory alone too, sharing was not the cause.
        crowded = any(visit.scenario in starved and not visit.fault for visit in visits)
        for visit in visits:
            visit.crowded = crowded
        return visits

    def _save(self, measured: Round, visits: list[Visit]) -> None:
        for visit in visits:
            heading = f"=== round {measured.number}, {visit.workload}\n"
            fault = f"{visit.fault.status}: {visit.fault.cause}\n" if visit.fault else ""
            log = require(self._agent, protocol.ReadLog(visit.scenario))
            self._recorder.append_log(visit.scenario, heading + log + fault)
            for number, turn in enumerate(visit.turns, 1):
                while turn.files:
                    name, text = turn.files.popitem()
                    self._recorder.keep_file(visit.scenario, f"round{measured.number}-turn{number}-{name}", text)
        if not measured.visits:
            self._run.rounds.append(measured)
        measured.visits += visits
        measured.elapsed_s = self._stopwatch.elapsed_s()
        self._recorder.save_round(measured)

    def _report(self, measured: Round, activity: str) -> None:
        self._progress(measured.number, activity, max(self._plan.time_budget_s - self._stopwatch.elapsed_s(), 0.0))


def _groups(plan: Plan, scenarios: list[Scenario], round_number: int) -> list[list[Scenario]]:
    """Scenarios that are up together. One that runs alone follows native in odd rounds and leads in even ones."""
    shared = [scenario for scenario in scenarios if not plan.runs_alone(scenario)]
    groups = [shared, *([scenario] for scenario in scenarios if plan.runs_alone(scenario))]
    return [group for group in (groups if round_number % 2 else groups[::-1]) if group]


def _agenda(history: History, measured: Round, workload: Workload, scenarios: list[Scenario], share_s: float) -> Agenda:
    names = {scenario.name for scenario in scenarios}
    latest = {visit.scenario: visit for visit in measured.visits}
    return Agenda(
        share_s=share_s,
        first_visits=set() if history.has_whole_row(workload.name) else names,
        # After a fault the worker is a new one.
        untested_workers={name for name in names if name not in latest or latest[name].fault},
    )
