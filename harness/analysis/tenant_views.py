"""One tenant's samples as an ordinary run of one row, to which the proofs and intervals of `compare` then apply.

Its native column is the tenant alone and native. Each scenario gives two more: the tenant alone, and beside the others.
"""

from typing import NamedTuple

from msgspec.structs import replace

from harness.plan.measures import LATENCY
from harness.plan.model import NATIVE, Plan, Scenario
from harness.results.records import CellSample, Round, Run

# A tenant at part load also runs natively with no rest between its steps.
FULL_LOAD = "full load"


class _Part(NamedTuple):
    """Where a column of the view has its samples."""

    scenario: Scenario
    tenant: int
    beside_others: bool
    is_paced: bool
    # The scenarios of the tenants that it runs beside.
    neighbours: tuple[str, ...] = ()

    def holds(self, sample: CellSample) -> bool:
        own = sample.scenario, sample.tenant, sample.beside_others, sample.arrivals_per_s is not None
        return own == (self.scenario.name, self.tenant, self.beside_others, self.is_paced)


def together(column: Scenario) -> str:
    return f"{column.name} together"


def alone(column: Scenario) -> str:
    return NATIVE if column.name == NATIVE else f"{column.name} alone"


def view_of(run: Run, tenant: int) -> Run:
    plan = run.header.plan
    parts, workload = _parts(plan, tenant), plan.workload_of(tenant)
    view = replace(
        plan,
        scenarios=tuple(replace(part.scenario, name=name, tenant=None) for name, part in parts.items()),
        workloads=(replace(workload, metric=LATENCY) if FULL_LOAD in parts else workload,),
        tenants=(),
    )
    return Run(replace(run.header, plan=view), [_round(measured, parts) for measured in run.rounds])


def _parts(plan: Plan, tenant: int) -> dict[str, _Part]:
    is_paced, parts = plan.tenants[tenant - 1].load is not None, {}
    for column in plan.columns:
        timed_as = plan.timed_alone_as(column, tenant)
        parts[alone(column)] = _Part(plan.scenario_of(column, timed_as), timed_as, False, is_paced)
        neighbours = tuple(plan.scenario_of(column, each).name for each in plan.tenant_numbers)
        parts[together(column)] = _Part(plan.scenario_of(column, tenant), tenant, True, is_paced, neighbours)
    return parts | ({FULL_LOAD: _Part(plan.scenarios[0], tenant, False, False)} if is_paced else {})


def _round(measured: Round, parts: dict[str, _Part]) -> Round:
    view = Round(measured.number, measured.elapsed_s, idle_card=measured.idle_card)
    for name, part in parts.items():
        own = part.scenario.name
        for field in ("links", "probes", "closing_probes"):
            if own in (saved := getattr(measured, field)):
                getattr(view, field)[name] = saved[own]
        if startup := measured.startups.get(own, {}).get(part.tenant):
            view.startups[name] = {1: startup}
        view.samples += [_sample(each, name, part, measured) for each in measured.samples if part.holds(each)]
    return view


def _sample(sample: CellSample, name: str, part: _Part, measured: Round) -> CellSample:
    turns = sample.turns
    if name == FULL_LOAD:
        turns = [replace(turn, figures=[*turn.figures, replace(turn.figures[0], name=LATENCY)]) for turn in turns]
    elif sample.beside_others:
        # A neighbour that was paused left the device to the others.
        group = (each for each in measured.samples if each.beside_others and each.scenario in part.neighbours)
        paused_s = max((turn.paused_s for each in group for turn in each.turns), default=0.0)
        turns = [replace(turn, paused_s=paused_s) for turn in turns]
    return replace(sample, scenario=name, turns=turns)
