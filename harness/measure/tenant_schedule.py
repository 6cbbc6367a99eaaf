"""Rounds of `share`: one scenario at a time, with its tenants alone and together."""

from collections.abc import Sequence
from statistics import fmean

from harness.analysis.history import History
from harness.analysis.intervals import MIN_ROUNDS
from harness.analysis.tenant_groups import Group, checks_of, groups_of
from harness.analysis.tenant_proofs import Tenants
from harness.measure.budget import MARGIN
from harness.measure.methods import method_named
from harness.measure.pool import WorkerPool
from harness.measure.quota import try_quota
from harness.measure.rounds import Rounds
from harness.measure.sampler import RowSampler, RowTask
from harness.plan.model import NATIVE, Scenario
from harness.results.records import CellSample, Loaded, QuotaTest, Round, WorkerId
from harness.rpc import requests as rpc

METHOD = "shared"


class TenantSchedule(Rounds):
    def complete(self) -> None:
        plan, checks = self._plan, checks_of(self._plan)
        self._may_check = self._budget.has_room_for_checks(checks, 0.0)
        if checks and self._may_check and not self._run.rounds:
            self._progress.say(f"The first round checks steady state, in {checks} stretches of 12 s or more.")
        round_s = self._budget.startup_s
        while self._wants_a_round(tenants := Tenants(self._run), round_s):
            began_s = self._stopwatch.elapsed_s()
            columns = [plan.columns[0], *filter(tenants.is_live, plan.columns[1:])]
            coming = [self._start_of(each, tenant) for each in columns for tenant in plan.tenant_numbers]
            measured = self._begin_round(coming)
            # What the next round will not need again: the imports, and then checks and first proofs.
            self._once_s = [self._stopwatch.elapsed_s() - began_s]
            # Native leads in odd rounds, and so in the first, whose rate a part load is taken from.
            for column in columns if measured.number % 2 else reversed(columns):
                if column.name == NATIVE or Tenants(self._run).is_live(column):
                    self._measure(measured, column, is_live=tenants.is_live(column))
            round_s = self._stopwatch.elapsed_s() - began_s - sum(self._once_s)
            self._try_quotas(measured)
        if self._run.rounds:
            self._try_quotas(self._run.rounds[-1])

    def _wants_a_round(self, tenants: Tenants, round_s: float) -> bool:
        rounds, half_width = tenants.progress()
        self._expect(max(MIN_ROUNDS - rounds, 0) * round_s)
        has_time = MARGIN * round_s <= self._budget.left_s(self._stopwatch.elapsed_s())
        is_owed = rounds < (1 if self._budget.is_binding else MIN_ROUNDS)
        return half_width > self._plan.ci_width and (is_owed or has_time)

    def _measure(self, measured: Round, column: Scenario, is_live: bool) -> None:
        """Saved as a whole, so that no tenant has a round which another lacks."""
        present = self._scenarios_of(column, self._plan.tenant_numbers)
        scenarios = [each.name for each in present]
        pool, samples = self._new_pool(measured), list[CellSample]()
        loads: dict[WorkerId, Loaded | None] = {}
        pool.prepare_links(present)
        # Native's tenants alone are the baseline, which the products need even if they cannot run together natively.
        for group in (each for each in groups_of(self._plan, column) if is_live or len(each.tenants) == 1):
            names = " and ".join(dict.fromkeys(self._plan.workload_of(each).name for each in group.tenants))
            self._report(measured, f"{names}{' alone' * (len(group.tenants) == 1)} under {column.label}")
            row = self._start(measured, pool, column, group, self._arrivals_per_s(samples))
            for worker, sample in row.samples.items():
                sample.loaded = loads.get(worker)
            method_named(METHOD).measure(row)
            self._once_s += row.task.cost.once_s
            samples += row.samples.values()
            loads = {worker: sample.loaded for worker, sample in row.samples.items()}
            if any(sample.fault for sample in row.samples.values()):
                if column.name != NATIVE or len(group.tenants) == 1:
                    break
                pool.stop(scenarios)
                pool, loads = self._new_pool(measured), {}
        pool.stop(scenarios)
        pool.probe_links_again(present)
        self._save(measured, measured.samples, samples)

    def _start(
        self, measured: Round, pool: WorkerPool, column: Scenario, group: Group, arrivals_per_s: float | None
    ) -> RowSampler:
        samples = self._samples_of(column, group, arrivals_per_s)
        earlier = (each for own in self._run.rounds for each in own.samples if each.repeated_outputs)
        is_baseline = column.name == NATIVE and len(samples) == 1 and not group.is_paced
        is_new = is_baseline and all(each.tenant != samples[0].tenant for each in earlier)
        task = RowTask(
            self._plan.workload_of(group.tenants[0]),
            History(self._run),
            self._generator,
            is_new=is_new,
            phase=self._phase_of(measured),
            round_number=measured.number,
            may_check=self._may_check,
        )
        row = RowSampler(task, pool, samples)
        starts = [self._start_of(column, tenant) for tenant in group.tenants]
        starts.sort(key=lambda each: not pool.is_up(each.worker))
        # Such a product may find its process by watching which one appears on the card.
        for count in range(1, len(starts) + 1) if column.mode.exclusive else [len(starts)]:
            faults = pool.start(starts[:count])
            for worker, fault in faults.items():
                row.samples[worker].fault = fault
        return row

    def _try_quotas(self, measured: Round) -> None:
        tenants, last = Tenants(self._run), len(self._plan.tenants)
        tried = {name for each in self._run.rounds for name in each.quota_tests}
        for column in (each for each in self._plan.columns if each.name not in tried and tenants.is_live(each)):
            limit_bytes, reference = column.layer and column.layer.memory_limit_bytes, tenants.reference(1)
            if not (limit_bytes and reference):
                continue
            self._report(measured, f"the memory limit of {column.label}")
            # A round of its own, which is not kept: its probes and start-ups are not those of the timed samples.
            pool = self._new_pool(Round(measured.number))
            present = self._scenarios_of(column, (1, last))
            pool.prepare_links(present)
            both = self._start(measured, pool, column, Group((1, last)), None)
            (_, neighbour), (filler, filling) = both.samples.items()
            if fault := neighbour.fault or filling.fault:
                result = QuotaTest(limit_bytes, 0, "not run", fault.cause)
            else:
                result = try_quota(RowSampler(both.task, pool, [neighbour]), filler, limit_bytes, reference)
            measured.quota_tests[column.name] = result
            self._stop(pool, present)
            self._save(measured, measured.samples, [])

    def _arrivals_per_s(self, unsaved: list[CellSample] | None = None) -> float | None:
        """One rate for the whole run, so that every round and scenario has the same load."""
        samples = (*(each for measured in self._run.rounds for each in measured.samples), *(unsaved or ()))
        natively = (each for each in samples if (each.scenario, each.tenant) == (NATIVE, 1) and not each.fault)
        load, first = self._plan.tenants[0].load, next(natively, None)
        return load * 1e9 / fmean(first.step_ns) if load and first else None

    def _samples_of(self, column: Scenario, group: Group, arrivals_per_s: float | None = None) -> list[CellSample]:
        return [
            CellSample(
                self._plan.workload_of(tenant).name,
                self._plan.scenario_of(column, tenant).name,
                METHOD,
                tenant,
                alone=True,
                beside_others=len(group.tenants) > 1,
                arrivals_per_s=arrivals_per_s if group.is_paced and tenant == 1 else None,
            )
            for tenant in group.tenants
        ]

    def _scenarios_of(self, column: Scenario, tenants: Sequence[int]) -> list[Scenario]:
        return [self._plan.scenario_of(column, tenant) for tenant in (tenants if column.tenant else [1])]

    def _start_of(self, column: Scenario, tenant: int) -> rpc.StartWorker:
        worker = WorkerId(self._plan.scenario_of(column, tenant).name, tenant)
        return self._start_for(worker, self._plan.workload_of(tenant))
