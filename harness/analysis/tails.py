"""The p99 of steps from several rounds, and its interval."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from harness.analysis.intervals import Ratio, jackknifed

# With fewer, the slowest step that was seen may well be quicker than the true p99.
MIN_STEPS_FOR_P99 = 400
_TAIL = 0.01


class Tail:
    """Each round is scaled to a typical step of 1. Otherwise the slowest process would be the whole tail."""

    def __init__(self, steps: Mapping[int, Sequence[float]]) -> None:
        self.rounds = sorted(steps)
        self._typical = {number: math.exp(np.log(own).mean()) for number, own in steps.items()}
        scaled = np.concatenate([np.divide(own, self._typical[number]) for number, own in steps.items()])
        order = scaled.argsort()
        self._scaled = scaled[order]
        self._round_of = np.repeat(list(steps), list(map(len, steps.values())))[order]
        # Rounds weigh the same, so a long one does not make up for short ones.
        self._weights = np.concatenate([np.full(len(own), 1 / len(own)) for own in steps.values()])[order]
        self._count = len(steps) ** 2 / math.fsum(1 / len(own) for own in steps.values())

    @property
    def has_enough_steps(self) -> bool:
        return round(self._count) >= MIN_STEPS_FOR_P99

    def p99(self, against: "Tail | None" = None) -> Ratio | None:
        """In the steps' own unit, or as a multiple of another's."""
        if against is None:
            found, tails = jackknifed(self.rounds, self._quantile), [self]
        else:
            shared, tails = sorted({*self.rounds} & {*against.rounds}), [self, against]
            found = jackknifed(shared, lambda rounds: self._quantile(rounds) / against._quantile(rounds))
        return found and found.no_narrower_than(math.hypot(*(each._half_width_by_rank() for each in tails)))

    def _quantile(self, rounds: Sequence[int], tail: float = _TAIL) -> float:
        reached = (self._weights * np.isin(self._round_of, rounds)).cumsum()
        typical = math.fsum(self._typical[number] for number in rounds) / len(rounds)
        return typical * float(self._scaled[np.searchsorted(reached, (1 - tail) * reached[-1] - 1e-9)])

    def _half_width_by_rank(self) -> float:
        """A few steps decide a p99, and rounds can agree on it by chance. Its rank is uncertain whatever they say."""
        reach = 2 * math.sqrt(_TAIL * (1 - _TAIL) / self._count)
        low, p99, high = (self._quantile(self.rounds, max(_TAIL + each, 0)) for each in (reach, 0, -reach))
        return math.log(max(high / p99, p99 / low))
