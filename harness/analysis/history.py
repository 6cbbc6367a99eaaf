"""A run, indexed by cell."""

from collections import defaultdict

from harness.results.records import RttProbe, Run, Visit


class History:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.plan = run.header.plan
        self._visits: dict[tuple[str, str], dict[int, Visit]] = defaultdict(dict)
        for measured in run.rounds:
            for visit in measured.visits:
                self._visits[visit.workload, visit.scenario][measured.number] = visit

    def visits(self, workload: str, scenario: str) -> dict[int, Visit]:
        """By round."""
        return self._visits[workload, scenario]

    def probes(self, scenario: str) -> list[RttProbe]:
        return [measured.probes[scenario] for measured in self.run.rounds if scenario in measured.probes]


def step_ns(visit: Visit) -> list[int]:
    return [duration for turn in visit.turns for duration in turn.step_ns]
