"""A run, indexed by cell."""

from collections import defaultdict

from harness.analysis.intervals import Ratio, Timing, paired_ratio
from harness.plan.model import NATIVE
from harness.results.records import CellSample, Figure, Round, RttProbe, Run, Startup


class History:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.plan = run.header.plan
        self.workloads = {workload.name: workload for workload in self.plan.workloads}
        self._samples: dict[tuple[str, str], dict[int, CellSample]] = defaultdict(dict)
        rows = [(measured, name, row) for measured in run.rounds for name, row in _rows(measured).items()]
        whole = {
            (measured.number, name) for measured, name, row in rows if row.keys() >= {*measured.planned.get(name, ())}
        }
        self._has_whole = {name for _, name in whole}
        for measured, name, row in rows:
            # A row that was cut short would give times from other rounds than its losses. It stands in until a whole
            # one comes, and its faults count for good.
            counts = (measured.number, name) in whole or (name not in self._has_whole and NATIVE in row)
            for sample in row.values():
                if counts or sample.fault:
                    self._samples[name, sample.scenario][measured.number] = sample

    def samples(self, workload: str, scenario: str) -> dict[int, CellSample]:
        """By round."""
        return self._samples[workload, scenario]

    def timings(self, workload: str, scenario: str) -> dict[int, Timing]:
        """By round."""
        metric, samples = self.workloads[workload].metric, self.samples(workload, scenario)
        return {number: _timing(figures) for number, sample in samples.items() if (figures := sample.figures(metric))}

    def ratio_to_native(self, workload: str, scenario: str) -> Ratio | None:
        return paired_ratio(self.timings(workload, scenario), self.timings(workload, NATIVE))

    def has_whole_row(self, workload: str) -> bool:
        return workload in self._has_whole

    def startups(self, scenario: str) -> list[Startup]:
        return [each for measured in self.run.rounds for each in measured.startups.get(scenario, {}).values()]

    def probes(self, scenario: str) -> list[RttProbe]:
        return [measured.probes[scenario] for measured in self.run.rounds if scenario in measured.probes]


def _rows(measured: Round) -> dict[str, dict[str, CellSample]]:
    rows: dict[str, dict[str, CellSample]] = defaultdict(dict)
    for sample in measured.samples:
        rows[sample.workload][sample.scenario] = sample
    return rows


def _timing(figures: list[Figure]) -> Timing:
    values = [value for figure in figures for value in ([figure.stated] if figure.stated else figure.values)]
    # A rate is compared as the time that one of its items takes, so that a positive loss is always worse.
    return Timing(1e9 * len(values) ** 2 / sum(values) if figures[0].more_is_better else sum(values), len(values))
