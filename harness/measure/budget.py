"""Which rows fit in the time that is left, and how long their cells take turns for."""

import math
from dataclasses import dataclass, field

from harness.analysis.checks import CHECK_COST_S, CHECKS_SHARE
from harness.analysis.intervals import MIN_ROUNDS
from harness.analysis.stopping import Need

# A cell's turns in one round, all together.
_FIRST_SHARE_S = 0.2
_MIN_SHARE_S, _MAX_SHARE_S = 0.06, 1.5
# What all the turns of a first round may take, however short the budget.
_FIRST_TURNS_S = 3
# Rounds vary, and the run should end inside its budget.
MARGIN = 1.05
# Whichever row comes first also pays for the libraries that load on first use.
_STARTUP_MARGIN = 1.4
# Kept in hand while intervals are still owed, since the round that is cut would be the one that gives them.
_SPARE = 1.08
# For one cell's telemetry. NVML gives utilisation for periods of up to 0.2 s, and a whole one must lie within this.
WATCH_S = 0.41
_TELEMETRY_SHARE = 0.1


@dataclass
class RowCost:
    """What a row took in its latest round."""

    # Cells that took short turns, whose number the budget sets.
    cells: int = 0
    turns: int = 0
    turns_s: float = 0.0
    # All that it took, and the parts that were done only once.
    whole_s: list[float] = field(default_factory=list)
    once_s: list[float] = field(default_factory=list)

    @property
    def other_s(self) -> float:
        return sum(self.whole_s) - sum(self.once_s) - self.turns_s

    @property
    def turn_s(self) -> float:
        return self.turns_s / self.turns if self.turns else 0.0

    def seconds(self, share_s: float) -> float:
        # Turns come in twos, so a share is overrun by one on average.
        return self.other_s + self.cells * max(share_s + self.turn_s, 2 * self.turn_s)


@dataclass
class Budget:
    total_s: float
    # The user has set it. Otherwise the run goes on past it until every cell has an interval.
    is_binding: bool
    # Of the latest round.
    startup_s: float = 0.0
    rows: dict[str, RowCost] = field(default_factory=dict)

    def left_s(self, elapsed_s: float) -> float:
        return self.total_s - elapsed_s

    def has_room_for_checks(self, count: int, elapsed_s: float) -> bool:
        return not self.is_binding or elapsed_s + count * CHECK_COST_S <= CHECKS_SHARE * self.total_s

    def has_room_for_telemetry(self, cells: int) -> bool:
        return not self.is_binding or cells * WATCH_S <= _TELEMETRY_SHARE * self.total_s

    def owed_s(self, needs: list[Need]) -> float:
        """About how long it is until every cell has an interval."""
        owed = [(MIN_ROUNDS - need.rounds, self.rows.get(need.workload.name, RowCost())) for need in needs]
        rows_s = sum(rounds * cost.seconds(_MIN_SHARE_S) for rounds, cost in owed if rounds > 0)
        return rows_s + max([0, *(rounds for rounds, _ in owed)]) * self.startup_s

    def next_round(self, needs: list[Need], elapsed_s: float) -> dict[str, float]:
        """The rows to measure, with the share of each of their cells. Every cell gets one round regardless."""
        left_s, least = self.left_s(elapsed_s) / MARGIN, 1 if self.is_binding else MIN_ROUNDS
        if any(need.workload.name not in self.rows for need in needs):
            share_s = self._first_share(sum(len(need.scenarios) for need in needs))
            return {need.workload.name: share_s for need in needs if need.rounds < least or left_s > self.startup_s}
        rounds_owed = MIN_ROUNDS - min((need.rounds for need in needs), default=0)
        shares = self._shares(
            needs, left_s if self.is_binding else max(left_s, _SPARE * self.owed_s(needs)), rounds_owed
        )
        left_s -= self.startup_s * (1 if rounds_owed > 0 else _STARTUP_MARGIN)
        chosen = {}
        for need, share_s in zip(needs, shares, strict=True):
            cost_s = self.rows[need.workload.name].seconds(share_s)
            if need.rounds < least or cost_s <= left_s:
                chosen[need.workload.name] = share_s
                left_s -= cost_s
        return chosen

    def _first_share(self, cells: int) -> float:
        turns_s = max(self.total_s / (4 * MIN_ROUNDS), _FIRST_TURNS_S)
        return min(max(turns_s / cells, _MIN_SHARE_S), _FIRST_SHARE_S)

    def _shares(self, needs: list[Need], left_s: float, rounds_owed: int) -> list[float]:
        """More turns average out the host's noise, and more rounds average out processes: give each half."""
        costs = [self.rows[need.workload.name] for need in needs]
        overhead_s = self.startup_s + sum(cost.other_s for cost in costs)
        overrun_s = sum(cost.cells * cost.turn_s for cost in costs)
        # The rounds that fit are stretched to fill the time, since a start-up for a few rows buys little.
        rounds = max(rounds_owed, round(left_s / (2 * overhead_s or 1)), 1)
        spare = _SPARE if rounds_owed > 0 else 1 + (_STARTUP_MARGIN - 1) * self.startup_s / max(left_s, 1)
        turns_s = min(left_s / (rounds * spare) - overhead_s - overrun_s, 2 * overhead_s)
        enough = [max(need.turns_wanted * cost.turn_s, _MIN_SHARE_S) for need, cost in zip(needs, costs, strict=True)]
        # Shares that go as the square root give the least variance in all.
        scale = turns_s / (sum(cost.cells * math.sqrt(own) for cost, own in zip(costs, enough, strict=True)) or 1)
        return [max(min(scale * math.sqrt(own), own, _MAX_SHARE_S), _MIN_SHARE_S) for own in enough]
