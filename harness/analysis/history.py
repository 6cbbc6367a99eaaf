"""A run, indexed by cell."""

from collections import defaultdict

from harness.plan.model import NATIVE
from harness.results.records import Round, RttProbe, Run, Visit


class History:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.plan = run.header.plan
        self._visits: dict[tuple[str, str], dict[int, Visit]] = defaultdict(dict)
        rows = [(measured, name, row) for measured in run.rounds for name, row in _rows(measured).items()]
        whole = {
            (measured.number, name) for measured, name, row in rows if row.keys() >= {*measured.planned.get(name, ())}
        }
        self._has_whole = {name for _, name in whole}
        for measured, name, row in rows:
            # A row that was cut short would give times from other rounds than its losses. It stands in until a whole
            # one comes, and its faults count for good.
            counts = (measured.number, name) in whole or (name not in self._has_whole and NATIVE in row)
            for visit in row.values():
                if counts or visit.fault:
                    self._visits[name, visit.scenario][measured.number] = visit

    def visits(self, workload: str, scenario: str) -> dict[int, Visit]:
        """By round."""
        return self._visits[workload, scenario]

    def has_whole_row(self, workload: str) -> bool:
        return workload in self._has_whole

    def probes(self, scenario: str) -> list[RttProbe]:
        return [measured.probes[scenario] for measured in self.run.rounds if scenario in measured.probes]


def _rows(measured: Round) -> dict[str, dict[str, Visit]]:
    rows: dict[str, dict[str, Visit]] = defaultdict(dict)
    for visit in measured.visits:
        rows[visit.workload][visit.scenario] = visit
    return rows


def step_ns(visit: Visit) -> list[int]:
    return [duration for turn in visit.turns for duration in turn.step_ns]
