"""Each tenant's status. A figure beside a neighbour counts only if that neighbour has passed its own proofs."""

import math
from statistics import fmean

from harness.analysis.history import History
from harness.analysis.outputs import Reference
from harness.analysis.proofs import WITH_FIGURES, Verdict, judge_row, reference_of
from harness.analysis.stopping import is_live, rounds_done
from harness.analysis.tenant_views import FULL_LOAD, alone, together, view_of
from harness.plan.model import NATIVE, Scenario
from harness.results.records import Run

# A tenant that is busy for more of the time has a queue that depends on how long it is watched.
OVERLOADED = 0.95
# It ran its steps as it should, so its neighbours' figures stand.
HAS_RUN = (*WITH_FIGURES, "overloaded")


class TenantRow:
    """One tenant, with its view's columns."""

    def __init__(self, run: Run, number: int) -> None:
        self.number = number
        self.history = History(view_of(run, number))
        (self.workload,) = self.history.plan.workloads
        self.verdicts = {name: self._refined(name, own) for name, own in judge_row(self.history, self.name).items()}
        # Where it takes one step after another natively.
        self.full_load = FULL_LOAD if FULL_LOAD in self.verdicts else NATIVE

    @property
    def name(self) -> str:
        return self.workload.name

    def verdict(self, column: Scenario) -> Verdict:
        places = {alone(column): "alone, ", self.full_load: "alone and native, ", NATIVE: "alone and native, "}
        order = dict.fromkeys([self.full_load, NATIVE, alone(column), together(column)])
        found = [(self.verdicts[name], places.get(name, "")) for name in order]
        wrong = (each for each in found if each[0].status not in (*HAS_RUN, "pending"))
        overloaded = (
            each for each in (found[-1], (self.verdicts[NATIVE], places[NATIVE])) if each[0].status == "overloaded"
        )
        pending = ((own, "") for own, _ in found if own.status == "pending")
        (status, cause), place = next(wrong, None) or next(pending, None) or next(overloaded, found[-1])
        return Verdict(status, cause and place + cause)

    def _refined(self, name: str, verdict: Verdict) -> Verdict:
        if verdict.status not in WITH_FIGURES:
            return verdict
        samples = self.history.samples(self.name, name).values()
        if per_s := next(iter(samples)).arrivals_per_s:
            most_per_s = 1e9 / fmean(fmean(each.step_ns) for each in samples)
            if per_s >= OVERLOADED * most_per_s:
                cause = (
                    f"it cannot keep up with {per_s:.3g} requests a second, since it serves at most {most_per_s:.3g}"
                )
                return Verdict("overloaded", f"{cause}; lower --load")
        if any(
            each.settling.outcome != "settled" for each in self.history.everything(self.name, name) if each.settling
        ):
            return Verdict("unsettled", "its step time kept changing under sustained load, so it has no one figure")
        return verdict


class Tenants:
    def __init__(self, run: Run) -> None:
        self.run, self.plan = run, run.header.plan
        self.rows = [TenantRow(run, number) for number in self.plan.tenant_numbers]

    def verdicts(self, column: Scenario) -> list[Verdict]:
        own = [self._on_another_card(column, row.number) or row.verdict(column) for row in self.rows]
        for number, (status, _) in enumerate(own, 1):
            if status not in (*HAS_RUN, "pending"):
                voided = Verdict("failed", f"no figure, since tenant {number} is {status}")
                return [voided if each.status in (*HAS_RUN, "pending") else each for each in own]
        return own

    def is_live(self, column: Scenario) -> bool:
        """More rounds can add to its figures."""
        return all(
            not self._on_another_card(column, row.number)
            and (
                (own := row.verdict(column)).status in HAS_RUN or is_live(row.history, row.name, together(column), own)
            )
            for row in self.rows
        )

    def progress(self) -> tuple[int, float]:
        """The fewest rounds of any live cell, and the widest interval."""
        cells = [
            (row, name)
            for column in filter(self.is_live, self.plan.columns)
            for row in self.rows
            for name in (alone(column), together(column))
        ]
        ratios = (
            row.history.ratio_to_native(row.name, name)
            for row, name in cells
            if "overloaded" not in (row.verdicts[name].status, row.verdicts[NATIVE].status)
        )
        return (
            min((rounds_done(row.history, row.name, name) for row, name in cells), default=0),
            max((ratio.loss().half_width if ratio else math.inf for ratio in ratios), default=0.0),
        )

    def reference(self, tenant: int) -> Reference | None:
        row = self.rows[tenant - 1]
        return reference_of(row.history, row.name)

    def _on_another_card(self, column: Scenario, tenant: int) -> Verdict | None:
        for measured in self.run.rounds:
            startups = (
                measured.startups.get(self.plan.scenario_of(column, each).name, {}).get(each) for each in (1, tenant)
            )
            first, own = (each and each.card for each in startups)
            if first and own and own.uuid != first.uuid:
                return Verdict("bypassed", f"it ran on another card than tenant 1 ({own.name}, {own.uuid})")
        return None
