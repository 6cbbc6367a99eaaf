"""Which tenants are up together in each part of a round, and which of those parts get a steady-state check."""

from collections.abc import Iterable
from typing import NamedTuple

from harness.plan.model import NATIVE, Plan, Scenario
from harness.results.records import CellSample, Run, Settling


class Group(NamedTuple):
    tenants: tuple[int, ...]
    # The first tenant is at its part load.
    is_paced: bool = False


def groups_of(plan: Plan, column: Scenario) -> list[Group]:
    """The others join the first tenant, and the last stays on after them, so those two start only once."""
    numbers, is_paced = tuple(plan.tenant_numbers), plan.tenants[0].load is not None
    alone = {plan.timed_alone_as(column, number) for number in numbers}
    return [
        *(Group((number,)) for number in numbers[1:-1] if number in alone),
        # Its part load is a part of this rate.
        *([Group((1,))] if is_paced and column.name == NATIVE else []),
        Group((1,), is_paced),
        Group(numbers, is_paced),
        *([Group(numbers[-1:])] if numbers[-1] in alone else []),
    ]


def needs_check(plan: Plan, scenario: Scenario, tenants: Iterable[int]) -> bool:
    """Only shipped models are known to be steady, and only natively or under the built-in product."""
    is_unknown = scenario.layer is not None and not scenario.layer.is_steady
    return is_unknown or any(plan.workload_of(number).may_be_unsteady for number in tenants)


def checks_of(plan: Plan) -> int:
    return sum(needs_check(plan, column, group.tenants) for column in plan.columns for group in groups_of(plan, column))


def earlier_settling(run: Run, sample: CellSample) -> Settling | None:
    """Groups always come in the same order, so what one check found holds for that group in every round."""

    def place(of: CellSample) -> object:
        return of.scenario, of.tenant, of.beside_others, of.arrivals_per_s

    earlier = (each for measured in run.rounds for each in measured.samples if place(each) == place(sample))
    return next((each.settling for each in earlier if each.settling), None)
