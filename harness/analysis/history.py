"""The samples of a run that count, by cell."""

from collections import defaultdict
from statistics import fmean

from harness.analysis.checks import Checks
from harness.analysis.index import Row, RunIndex
from harness.analysis.intervals import Ratio, Timing, paired_ratio
from harness.analysis.spoiling import Spoiled, link_problem, why_spoiled
from harness.analysis.steadiness import choose
from harness.plan.model import NATIVE
from harness.results.records import CellSample, RttProbe, Run

# By workload and scenario, then by round.
_ByCell = dict[tuple[str, str], dict[int, CellSample]]


class History(RunIndex):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.steady_checks = Checks(self)
        self.choices = choose(self, self.steady_checks)
        # Those that were measured in the right way, and those of them that count.
        self._attempts: _ByCell = defaultdict(dict)
        self._samples: _ByCell = defaultdict(dict)
        self.spoiled: dict[tuple[str, str], dict[int, Spoiled]] = defaultdict(dict)
        self._has_whole: set[str] = set()
        for workload in self.workloads:
            for number, row in self._current_rows(workload).items():
                for scenario, sample in row.items():
                    self._attempts[workload, scenario][number] = sample
            for scenario in self.scenarios:
                self._sort_out(workload, scenario)

    def samples(self, workload: str, scenario: str) -> dict[int, CellSample]:
        """By round."""
        return self._samples[workload, scenario]

    def attempts(self, workload: str, scenario: str) -> dict[int, CellSample]:
        """With the spoiled ones."""
        return self._attempts[workload, scenario]

    def everything(self, workload: str, scenario: str) -> list[CellSample]:
        """With its check, and samples of a method that was given up. What they show to be wrong counts for good."""
        samples = (*(row.get(scenario) for row in self.rows[workload].values()), self.checks.get((workload, scenario)))
        return [sample for sample in samples if sample]

    def counts_spoiled(self, workload: str, scenario: str) -> bool:
        return not self.spoiled[workload, scenario].keys().isdisjoint(self.samples(workload, scenario))

    def timings(self, workload: str, scenario: str, metric: str | None = None) -> dict[int, Timing]:
        """By round. With no metric, of the workload's main one."""
        metric = metric or self.workloads[workload].metric
        return {number: self._timing(sample, metric) for number, sample in self.samples(workload, scenario).items()}

    def ratio_to_native(self, workload: str, scenario: str, metric: str | None = None) -> Ratio | None:
        ratio = paired_ratio(self.timings(workload, scenario, metric), self.timings(workload, NATIVE, metric))
        return ratio and ratio.no_narrower_than(self.plan.least_half_width)

    def has_whole_row(self, workload: str) -> bool:
        return workload in self._has_whole

    def probes(self, scenario: str) -> list[RttProbe]:
        """Of the rounds whose link was on target, if there are any."""
        rounds = [measured for measured in self.run.rounds if scenario in measured.probes]
        on_target = [each for each in rounds if not link_problem(self.scenarios[scenario].link, each, scenario)]
        return [measured.probes[scenario] for measured in on_target or rounds]

    def _current_rows(self, workload: str) -> dict[int, Row]:
        """A row that was cut short has times from other rounds than its losses, so it gives way to a whole one."""
        rows = self.rows[workload]
        whole = {n for n, row in rows.items() if row.keys() >= {*self.run.rounds[n - 1].planned.get(workload, ())}}
        if whole:
            self._has_whole.add(workload)
        rows = {number: row for number, row in rows.items() if not self.choices[workload].outdates(row)}
        return {n: row for n, row in rows.items() if (n in whole if whole & rows.keys() else NATIVE in row)}

    def _sort_out(self, workload: str, scenario: str) -> None:
        """Native comes first. Spoiled samples stand in until there is a clean one, and the report says so."""
        timed = {number: sample for number, sample in self.attempts(workload, scenario).items() if not sample.fault}
        spoiled, natively = self.spoiled[workload, scenario], self.samples(workload, NATIVE)
        if scenario != NATIVE and timed.keys() & natively.keys():
            timed = {number: sample for number, sample in timed.items() if number in natively}
        spoiled |= {number: why for number, sample in timed.items() if (why := why_spoiled(self, number, sample))}
        clean = {number: sample for number, sample in timed.items() if number not in spoiled}
        on_target = {number: timed[number] for number, why in spoiled.items() if why.kind != "link"}
        self._samples[workload, scenario] = clean or on_target or timed

    def _timing(self, sample: CellSample, metric: str) -> Timing:
        figures = sample.figures(metric)
        values = [value for figure in figures for value in ([figure.stated] if figure.stated else figure.values)]
        # A rate is compared as the time that one of its items takes, so that a positive loss is always worse.
        mean_ns = 1e9 / fmean(values) if figures[0].more_is_better else fmean(values)
        # A slow process gets through fewer steps, so weighing by steps would count it less.
        return Timing(mean_ns, 1 if self.plan.rounds_weigh_equally else len(values))
