"""Time ratios and their intervals. A round is one sample, since two processes differ by more than their steps do."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

MIN_ROUNDS = 5
ERROR_RATE = 0.05
# Sampling stops once an interval is narrow, which favours intervals that are too narrow by chance. Drawing them at
# this stricter level pays for that; tests/benchmarks/coverage.py measures the coverage that results.
_NOMINAL_ERROR_RATE = 0.03
# The t of the fewest rounds at that level, for planning. Only an interval imports scipy, which doubles start-up.
_WIDEST_T = 3.29763


class Timing(NamedTuple):
    """One round's."""

    mean_ns: float
    weight: int = 1

    @property
    def mean_ms(self) -> float:
        return self.mean_ns / 1e6


class Loss(Struct, frozen=True):
    """In percent. The bounds and p-value are None when there are too few rounds."""

    pct: float
    low_pct: float | None = None
    high_pct: float | None = None
    p_value: float | None = None

    @property
    def half_width(self) -> float:
        """As a fraction of the time ratio."""
        if self.low_pct is None or self.high_pct is None:
            return math.inf
        return (self.high_pct - self.low_pct) / 2 / (100 + self.pct)

    @property
    def may_be_zero(self) -> bool:
        return self.low_pct is not None and self.high_pct is not None and self.low_pct <= 0 <= self.high_pct


class Estimate(Struct, frozen=True):
    """A positive figure that is no loss. Its bounds are None when there are too few rounds."""

    value: float
    low: float | None = None
    high: float | None = None


class Ratio(NamedTuple):
    value: float
    # Each round's part in the error of log(value); their squares add up to its variance.
    errors: dict[int, float]
    # Degrees of freedom.
    freedom: float

    def no_narrower_than(self, half_width: float) -> "Ratio":
        """What is added stands as a round 0, so that it does not shrink in an average."""
        if self.freedom < MIN_ROUNDS - 1:
            return self
        lacking = (half_width / _t_quantile(self.freedom)) ** 2 - math.hypot(*self.errors.values()) ** 2
        return self._replace(errors=self.errors | {0: math.sqrt(lacking)}) if lacking > 0 else self

    def loss(self) -> Loss:
        if self.freedom < MIN_ROUNDS - 1:
            return Loss(_percent(self.value))
        error = math.hypot(*self.errors.values())
        reach = math.exp(_t_quantile(self.freedom) * error)
        t = abs(math.log(self.value)) / error if error else math.inf if self.value != 1 else 0.0
        p_value = _p_value(t, self.freedom)
        return Loss(_percent(self.value), _percent(self.value / reach), _percent(self.value * reach), p_value)

    def estimate(self) -> Estimate:
        loss = self.loss()
        return Estimate(self.value, *(1 + bound / 100 for bound in (loss.low_pct, loss.high_pct) if bound is not None))


def mean_ms(timings: Iterable[Timing]) -> float:
    means, weights = zip(*timings, strict=True)
    return fmean(means, weights) / 1e6


def paired_ratio(scenario: Mapping[int, Timing], native: Mapping[int, Timing]) -> Ratio | None:
    """The ratio of mean step times over the rounds that both share, with its error by the jackknife."""
    rounds = sorted(scenario.keys() & native.keys())
    if not rounds:
        return None
    own, natively = ([side[number] for number in rounds] for side in (scenario, native))
    without_each = _means_without_each(own) / _means_without_each(natively) if rounds[1:] else ()
    return _with_errors(mean_ms(own) / mean_ms(natively), rounds, without_each)


def jackknifed(rounds: Sequence[int], figure: Callable[[Sequence[int]], float]) -> Ratio | None:
    """Any positive figure that can be worked out from some of the rounds."""
    without_each = (figure([other for other in rounds if other != number]) for number in rounds)
    return _with_errors(figure(rounds), rounds, without_each) if rounds else None


def _with_errors(value: float, rounds: Sequence[int], without_each: Iterable[float]) -> Ratio:
    if (count := len(rounds)) == 1:
        return Ratio(value, {}, 0)
    without = dict(zip(rounds, map(math.log, without_each), strict=True))
    centre, scale = math.fsum(without.values()) / count, math.sqrt((count - 1) / count)
    return Ratio(value, {number: scale * (centre - each) for number, each in without.items()}, count - 1)


def arithmetic_mean(ratios: Sequence[Ratio]) -> Ratio:
    total = math.fsum(ratio.value for ratio in ratios)
    return _combine(total / len(ratios), ratios, [ratio.value / total for ratio in ratios])


def geometric_mean(ratios: Sequence[Ratio]) -> Ratio:
    value = math.exp(math.fsum(math.log(ratio.value) for ratio in ratios) / len(ratios))
    return _combine(value, ratios, [1 / len(ratios)] * len(ratios))


def mean_interval(values: Sequence[float]) -> float | None:
    """The half-width for the mean of one value a round."""
    if len(values) < MIN_ROUNDS:
        return None
    return _t_quantile(len(values) - 1) * stdev(values) / math.sqrt(len(values))


def round_variance_within(half_width: float) -> float:
    """The variance of one round's ratio at which the fewest rounds give that half-width."""
    return MIN_ROUNDS * (half_width / _WIDEST_T) ** 2


def holm_rejections(p_values: Mapping[str, float]) -> list[str]:
    """The names that differ, with ERROR_RATE for the whole family."""
    rejected: list[str] = []
    for name in sorted(p_values, key=p_values.__getitem__):
        if p_values[name] > ERROR_RATE / (len(p_values) - len(rejected)):
            break
        rejected.append(name)
    return rejected


def _combine(value: float, ratios: Sequence[Ratio], weights: Sequence[float]) -> Ratio:
    """Errors are added within each round, because one process runs all of a round's models and slows them together."""
    if min(ratio.freedom for ratio in ratios) < MIN_ROUNDS - 1:
        return Ratio(value, {}, 0)
    errors: dict[int, float] = defaultdict(float)
    for ratio, weight in zip(ratios, weights, strict=True):
        for number, error in ratio.errors.items():
            errors[number] += weight * error
    # Rows may have had different numbers of rounds. Those with few weigh most in the variance, and so in this.
    freedom = round(len(ratios) / math.fsum(1 / ratio.freedom for ratio in ratios), 6)
    return Ratio(value, errors, freedom)


def _means_without_each(timings: list[Timing]) -> NDArray[np.float64]:
    means, weights = np.array(timings, dtype=np.float64).T
    # Adding up the others, and not taking one from the total, stays accurate beside a round that dwarfs them.
    others = (1 - np.eye(len(timings))) * weights
    return np.asarray((others * means).sum(axis=1) / others.sum(axis=1))


def _percent(ratio: float) -> float:
    return 100 * (ratio - 1)


@functools.cache
def _t_quantile(freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - _NOMINAL_ERROR_RATE / 2))


def _p_value(t: float, freedom: float) -> float:
    from scipy.special import stdtr

    return 2 * float(stdtr(freedom, -t))
