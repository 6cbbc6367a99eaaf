"""Which cells get a steady-state check, and which check speaks for a cell that has none of its own."""

import functools
from collections import defaultdict

from harness.analysis.index import RunIndex
from harness.plan.catalogue import SUITE_BY_LOAD
from harness.plan.model import NATIVE, Scenario, Workload
from harness.results.records import CellSample

# Long enough that what begins in the first ten seconds has time to show.
CHECK_S = 12.0
# A product file's `burst` must fit into the first half.
_HINTS = 2.5
# A time that is still changing gets half as long again, this often.
CHECK_EXTENSIONS = 4
# With its start-up, for planning.
CHECK_COST_S = 17.0
# The most of a --time-budget that checks may take.
CHECKS_SHARE = 0.7


def check_s(scenario: Scenario) -> float:
    return max(CHECK_S, _HINTS * scenario.warm_up_s)


class Checks:
    """A product's mode is checked once for all its scenarios, and no product at all is a mode too."""

    def __init__(self, index: RunIndex) -> None:
        self._index = index
        self._modes: dict[object, list[Scenario]] = defaultdict(list)
        # The nearest loads the card most.
        for scenario in sorted(index.plan.scenarios, key=lambda each: each.link.rtt_s if each.link else 0):
            self._modes[_mode_of(scenario)].append(scenario)

    def own(self, workload: str, scenario: Scenario) -> CellSample | None:
        """That of its row and mode."""
        made = (self._index.checks.get((workload, each.name)) for each in self._modes[_mode_of(scenario)])
        return next((check for check in made if check and check.settling and not check.fault), None)

    def speaking_for(self, workload: str, scenario: Scenario) -> list[CellSample]:
        names = SUITE_BY_LOAD if workload in SUITE_BY_LOAD and scenario.layer else (workload,)
        return [check for name in names if name in self._index.workloads and (check := self.own(name, scenario))]

    def pending(self) -> list[tuple[Workload, Scenario]]:
        """Native's come first, and a heavy row before a light one, which would leave a limiter's burst half spent."""
        index = self._index
        wanted = [
            (index.workloads[name], self._usable(name, mode)[0])
            for key, mode in self._modes.items()
            for name in self._due[key]
        ]
        # A shipped model is steady natively. Its short run there is what the product's is compared with.
        native = index.scenarios[NATIVE]
        beside = {workload.name: workload for workload, own in wanted if self._is_compared(workload, own)}
        first = [(workload, native) for name, workload in beside.items() if not self.own(name, native)]
        return sorted([*first, *wanted], key=lambda cell: cell[1].name != NATIVE)

    def is_missing(self, workload: str, scenario: Scenario) -> bool:
        """Its own check was due and was not made, or one that speaks for it."""
        due = self._due[_mode_of(scenario)]
        is_spoken_for = workload in SUITE_BY_LOAD and not self.own(workload, scenario)
        return workload in due or (is_spoken_for and any(name in SUITE_BY_LOAD for name in due))

    @functools.cached_property
    def _due(self) -> dict[object, list[str]]:
        """By mode: the rows whose checks have not been made."""
        modes = self._modes.items()
        return {key: [name for name in self._rows_to_check(own) if not self.own(name, own[0])] for key, own in modes}

    def _rows_to_check(self, mode: list[Scenario]) -> list[str]:
        layer, workloads = mode[0].layer, self._index.workloads
        # A command is a whole run of its own.
        rows = [name for name, each in workloads.items() if each.method != "command"]
        rows = [name for name in rows if self.own(name, mode[0]) or self._usable(name, mode)]
        if layer is None or layer.is_steady:
            return [name for name in rows if workloads[name].may_be_unsteady]
        suite = [name for name in SUITE_BY_LOAD if name in rows]
        others = [name for name in rows if name not in suite]
        # Under a limiter each model settles in its own time.
        return (suite if self._has_slowed(mode[0]) else list(dict.fromkeys(suite[:1] + suite[-1:]))) + others

    def _has_slowed(self, scenario: Scenario) -> bool:
        found = (check.settling for check in self.speaking_for(SUITE_BY_LOAD[0], scenario))
        return any(each.slowed or each.outcome != "settled" for each in found if each)

    def _is_compared(self, workload: Workload, scenario: Scenario) -> bool:
        is_alone = scenario.runs_alone or (workload.name in SUITE_BY_LOAD and self._has_slowed(scenario))
        return not (workload.is_users or workload.runs_alone or is_alone)

    def _usable(self, workload: str, mode: list[Scenario]) -> list[Scenario]:
        faulted = self._index.faulted
        return [each for each in mode if faulted.isdisjoint([(workload, NATIVE), (workload, each.name)])]


def _mode_of(scenario: Scenario) -> object:
    return scenario.layer and (scenario.layer.product, scenario.layer.mode_name)
