"""Everything that a run has recorded, by cell. Which of it counts is history.py's to say."""

from collections import defaultdict
from collections.abc import Iterator

from harness.plan.model import NATIVE
from harness.results.records import CellSample, Run, Startup

Row = dict[str, CellSample]


class RunIndex:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.plan = run.header.plan
        self.workloads = {workload.name: workload for workload in self.plan.workloads}
        self.scenarios = {scenario.name: scenario for scenario in self.plan.scenarios}
        # By workload and scenario.
        self.checks = {(each.workload, each.scenario): each for measured in run.rounds for each in measured.checks}
        # By workload, round and scenario.
        self.rows: dict[str, dict[int, Row]] = {name: defaultdict(dict) for name in self.workloads}
        for measured in run.rounds:
            for sample in measured.samples:
                self.rows[sample.workload][measured.number][sample.scenario] = sample
        recorded = (each for measured in run.rounds for each in (*measured.checks, *measured.samples))
        self.faulted = {(each.workload, each.scenario) for each in recorded if each.fault}

    def pairs(self, workload: str, scenario: str) -> Iterator[tuple[int, CellSample, CellSample]]:
        """The rounds in which it was timed beside native: its sample, and native's."""
        for number, row in self.rows[workload].items():
            if (own := row.get(scenario)) and (native := row.get(NATIVE)) and not (own.fault or native.fault):
                yield number, own, native

    def startups(self, scenario: str) -> list[Startup]:
        return [each for measured in self.run.rounds for each in measured.startups.get(scenario, {}).values()]
