"""How long turns are, and which rows fit in the time that is left."""

from dataclasses import dataclass, field

from harness.analysis.intervals import MIN_ROUNDS
from harness.analysis.stopping import Need

_FIRST_TURN_S = 0.04
_MIN_TURN_S, _MAX_TURN_S = 0.015, 0.25
# Rounds vary, and the run should end inside its budget.
_MARGIN = 1.05
# Whichever row comes first also pays for the libraries that load on first use.
_STARTUP_MARGIN = 1.4
# Kept in hand while intervals are still owed, since the round that is cut would be the one that gives them.
_SPARE = 1.08


@dataclass
class RowCost:
    """What a row took, without what is done only once a run."""

    short_turns: int = 0
    other_s: float = 0.0

    def seconds(self, turn_s: float) -> float:
        return self.other_s + self.short_turns * turn_s


@dataclass
class Budget:
    total_s: float
    # Of the latest round.
    startup_s: float = 0.0
    rows: dict[str, RowCost] = field(default_factory=dict)

    def next_round(self, needs: list[Need], elapsed_s: float) -> tuple[list[Need], float]:
        """The rows to measure, and the length of a turn. Every cell gets one round regardless."""
        left_s = (self.total_s - elapsed_s) / _MARGIN
        if any(need.workload.name not in self.rows for need in needs):
            return [need for need in needs if need.rounds == 0 or left_s > self.startup_s], _FIRST_TURN_S
        turn_s = self._turn_length(needs, left_s)
        left_s -= self.startup_s * (
            _STARTUP_MARGIN if needs and min(need.rounds for need in needs) >= MIN_ROUNDS else 1
        )
        chosen = []
        for need in needs:
            cost_s = self.rows[need.workload.name].seconds(turn_s)
            if need.rounds == 0 or cost_s <= left_s:
                chosen.append(need)
                left_s -= cost_s
        return chosen, turn_s

    def _turn_length(self, needs: list[Need], left_s: float) -> float:
        """Longer turns average out a process's steps, and more rounds average out processes: give each half."""
        costs = [self.rows[need.workload.name] for need in needs]
        turns = max(sum(cost.short_turns for cost in costs), 1)
        overhead_s = self.startup_s + sum(cost.other_s for cost in costs)
        rounds_owed = max(MIN_ROUNDS - min((need.rounds for need in needs), default=0), 1)
        affordable_s = left_s / (rounds_owed * _SPARE) - overhead_s
        usual_s = min(overhead_s / turns, _MAX_TURN_S)
        # Once intervals exist, a last round takes the widest rows at full length, and not every row in haste.
        if all(need.rounds >= MIN_ROUNDS for need in needs):
            return max(usual_s, _MIN_TURN_S)
        return max(min(usual_s, affordable_s / turns), _MIN_TURN_S)
