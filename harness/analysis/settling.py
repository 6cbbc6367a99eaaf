"""Whether a series of step times has settled, since when, and how many of its steps make a fair sample."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from harness.results.records import Settling

Series = NDArray[np.float64]

_BATCHES = 48
# A change of level is one that is this many standard errors, and also large beside the noise: a shared host wanders.
_CHANGE_ERRORS, _CHANGE_NOISES = 4, 5
_LEAST_CHANGE, _SURE_CHANGE = math.log(1.05), math.log(1.25)
# A slow leak is too small for that, but noise is never so orderly.
_TREND_CORRELATION, _LEAST_TREND = 0.9, 0.03
# About as much as short turns time in a round.
_SHORT_SAMPLE_S = 0.1
_UNEVEN_SPREAD, _UNEVEN_SHARE = 0.08, 0.015
_MIN_BLOCK_S, _BLOCK_RANGE_S = 0.5, 1.0
_GOOD_SPREAD, _DOUBTFUL_SPREAD, _BAD_SPREAD = 0.01, 0.03, 0.12
_MAX_LENGTHS_TRIED = 400
_MAX_POINTS = 20_000


def in_batches(step_ns: list[float], at_once: int) -> Series:
    """In seconds. Steps that are under way at once count as one, so that the series adds up to the time that passed."""
    whole = np.array(step_ns[: len(step_ns) // at_once * at_once], dtype=np.float64)
    return np.asarray(whole.reshape(-1, at_once).mean(axis=1) * 1e-9)


def find_settling(step_s: Series, is_native: bool, drifting_native_s: Series | None, is_last_look: bool) -> Settling:
    """It has settled once its time has been level for the second half of the series.

    Where native's own time drifts, as with a growing cache, what must be level is the cost beside native's same steps.
    """
    if drifting_native_s is None:
        edges, rates = _rates(step_s)
    else:
        step_s = step_s[: len(drifting_native_s)]
        edges, rates = _rates_beside(step_s, drifting_native_s[: len(step_s)])
    changes, half = _changes(rates), len(rates) // 2
    start = changes[-1] if changes else 0
    is_trending = _is_trending(rates[half:])
    outcome: Literal["settled", "drifts", "unsettled"] = "settled"
    if is_trending or start > half:
        is_wandering = not is_trending and _change(rates[half:start], rates[start:]) < _SURE_CHANGE
        if is_last_look and is_wandering:
            start = half
        else:
            outcome = "drifts" if is_native and (is_trending or is_last_look) else "unsettled"
            start = 0
    # The change fell somewhere in the batch before or after it.
    steps = min(math.ceil(edges[start + 1]), len(step_s) - 1) if start else 0
    stretches = np.split(rates[:start], [each for each in changes if each < start]) if start else []
    settled = step_s[steps:]
    if outcome == "drifts" or drifting_native_s is not None:
        settled = _levelled(settled)
    seconds, is_uneven = float(step_s[:steps].sum()), _is_uneven(settled)
    # A limiter that steers by feedback goes on swinging, about as slowly as it settled.
    least_block_s = max(_MIN_BLOCK_S, is_uneven * seconds / 2)
    return Settling(
        outcome=outcome,
        steps=steps,
        seconds=seconds,
        slowed=any(bool(stretch.mean() > rates[start:].mean()) for stretch in stretches),
        step_s=float(settled.mean()),
        block_steps=_block_steps(settled, least_block_s),
        is_uneven=is_uneven,
    )


def _rates(step_s: Series) -> tuple[Series, Series]:
    """The step that each equal stretch of time begins at, and its steps. Their mean keeps a stall, however long."""
    ends = np.concatenate([[0.0], np.cumsum(step_s)])
    edges = np.interp(np.linspace(0, ends[-1], min(_BATCHES, len(step_s)) + 1), ends, np.arange(len(ends)))
    return edges, np.diff(edges)


def _rates_beside(step_s: Series, native_s: Series) -> tuple[Series, Series]:
    """A cost may be a part of native's time, or an amount on top of it. Either is steady."""
    edges = np.linspace(0, len(step_s), min(_BATCHES, len(step_s)) + 1).astype(int)
    own, native = (np.add.reduceat(each, edges[:-1]) / np.diff(edges) for each in (step_s, native_s))
    costs = own / native, np.maximum(own - native + native.mean(), own.min() / 10)
    return edges.astype(float), 1 / min(costs, key=lambda cost: float(cost.std() / cost.mean()))


def _levelled(step_s: Series) -> Series:
    """Without a drift that every scenario shares, which would pass for unevenness."""
    places = np.linspace(0, 1, len(step_s))
    drift = np.polyval(np.polyfit(places, step_s, min(2, len(step_s) - 1)), places)
    ratios = step_s / np.maximum(drift, step_s.min())
    return np.asarray(ratios * step_s.mean() / ratios.mean())


def _changes(rates: Series) -> list[int]:
    """Finds the clearest change of level, then looks again in what follows it."""
    changes = [0]
    while len(rest := rates[changes[-1] :]) > 1:
        # Differences between neighbours are hardly raised by a change of level. A short rest cannot show the noise.
        around = rates[min(changes[-1], len(rates) // 2) :]
        noise = math.sqrt(np.mean(np.diff(around) ** 2) / 2)
        before = np.arange(1, len(rest))
        gaps = np.abs(np.cumsum(rest - rest.mean())[:-1]) * np.sqrt(len(rest) / (before * (len(rest) - before)))
        split = int(gaps.argmax()) + 1
        least = min(max(_CHANGE_NOISES * noise / around.mean(), _LEAST_CHANGE), _SURE_CHANGE)
        if gaps.max() <= _CHANGE_ERRORS * noise or _change(rest[:split], rest[split:]) < least:
            break
        changes.append(changes[-1] + split)
    return changes[1:]


def _change(before: Series, after: Series) -> float:
    return abs(math.log(before.mean() / after.mean()))


def _is_trending(rates: Series) -> bool:
    if len(rates) < _BATCHES // 6:
        return False
    ranks, third = rates.argsort().argsort(), len(rates) // 3
    is_orderly = abs(float(np.corrcoef(ranks, np.arange(len(rates)))[0, 1])) > _TREND_CORRELATION
    # A single step up is orderly too, but is over in one of the two halves.
    first, middle, last = rates[:third], rates[third:-third], rates[-third:]
    return is_orderly and min(_change(first, middle), _change(middle, last)) > _LEAST_TREND / 3


def _is_uneven(step_s: Series) -> bool:
    """Rare long steps decide its mean. A noisy host also spreads the times, but seldom doubles one."""
    beyond_s = np.maximum(step_s - 2 * np.median(step_s), 0).sum()
    spread = _spread(np.cumsum(step_s), _steps_in(_SHORT_SAMPLE_S, step_s))
    return bool(spread > _UNEVEN_SPREAD and beyond_s > _UNEVEN_SHARE * step_s.sum())


def _block_steps(step_s: Series, least_s: float) -> int:
    """The shortest block whose mean hardly depends on where it starts. For steps in a cycle that is whole cycles."""
    ends, shortest = np.cumsum(step_s), _steps_in(least_s, step_s)

    def best_up_to(longest: int) -> tuple[float, int]:
        lengths = range(shortest, max(longest, shortest) + 1, max((longest - shortest) // _MAX_LENGTHS_TRIED, 1))
        return min((max(_spread(ends, length), _GOOD_SPREAD), length) for length in lengths)

    # A longer block must be needed, or put the matter beyond doubt.
    (spread, best), (longer_spread, longer) = map(
        best_up_to, (_steps_in(least_s + _BLOCK_RANGE_S, step_s), len(ends) // 3)
    )
    if spread > _BAD_SPREAD or (spread > _DOUBTFUL_SPREAD and longer_spread == _GOOD_SPREAD):
        best = longer
    # Just short of whole cycles is nearly as good, but is wrong by a whole stall now and then.
    return min(range(best, best + best // 20 + 1, max(best // 2000, 1)), key=lambda length: _spread(ends, length))


def _steps_in(seconds: float, step_s: Series) -> int:
    return math.ceil(seconds / float(step_s.mean()))


def _spread(ends: Series, length: int) -> float:
    """Relative, of the sums of that many steps in a row."""
    stride = len(ends) // _MAX_POINTS + 1
    sums = ends[length::stride] - ends[: max(len(ends) - length, 0) : stride]
    return float(sums.std() / sums.mean()) if len(sums) else 0.0
