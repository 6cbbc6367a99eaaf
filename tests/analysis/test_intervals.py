import math
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.analysis.intervals import (
    MIN_ROUNDS,
    Timing,
    arithmetic_mean,
    geometric_mean,
    holm_rejections,
    mean_interval,
    paired_ratio,
    round_variance_within,
)
from tests.benchmarks import coverage

timings = st.builds(Timing, st.integers(10**6, 10**9), st.integers(1, 100))
paired_rounds = st.lists(st.tuples(timings, timings), min_size=5, max_size=12)


def ratio_of(pairs):
    return paired_ratio(*(dict(enumerate(side)) for side in zip(*pairs, strict=True)))


def ratio_from(ratios):
    return ratio_of([(Timing(ratio * 10**8), Timing(10**8)) for ratio in ratios])


@given(paired_rounds)
def test_the_loss_is_mean_over_mean_and_swapping_sides_inverts_its_interval(pairs):
    own, native = (
        sum(mean * weight for mean, weight in side) / sum(weight for _, weight in side)
        for side in zip(*pairs, strict=True)
    )
    loss, swapped = ratio_of(pairs).loss(), ratio_of([pair[::-1] for pair in pairs]).loss()
    assert loss.pct == pytest.approx(100 * (own / native - 1))
    assert -100 <= loss.low_pct <= loss.pct <= loss.high_pct
    assert (100 + loss.high_pct) * (100 + swapped.low_pct) == pytest.approx(100**2, rel=1e-3)


def test_with_equal_rounds_it_is_scipys_t_interval():
    ratios = [1.10, 1.12, 1.09, 1.13, 1.11, 1.10]
    test, loss = stats.ttest_1samp(ratios, 1), ratio_from(ratios).loss()
    expected = [100 * (bound - 1) for bound in test.confidence_interval(0.97)]
    assert [loss.low_pct, loss.high_pct] == pytest.approx(expected, abs=0.03)


def test_drift_that_both_sides_share_cancels():
    loss = ratio_of([(Timing(12 * slow * 10**6, 10), Timing(10 * slow * 10**6, 10)) for slow in (1, 2, 3, 2, 5)]).loss()
    assert (loss.low_pct, loss.high_pct) == pytest.approx((20, 20))


@pytest.mark.parametrize("rounds", [1, 2, 4])
def test_too_few_rounds_give_no_interval_even_if_they_agree(rounds):
    few = ratio_from([1.1] * rounds)
    for ratio in (few, arithmetic_mean([few, ratio_from([1.1] * 9)])):
        assert (ratio.loss().low_pct, ratio.loss().half_width) == (None, math.inf)


def test_an_average_of_models_that_move_together_is_no_narrower_than_they_are():
    ratio = ratio_from([1.0, 1.1, 1.2, 1.05, 1.15])
    assert geometric_mean([ratio] * 11).loss().half_width == pytest.approx(ratio.loss().half_width)


@given(st.lists(st.floats(0.5, 60), min_size=1, max_size=11))
def test_averages(values):
    ratios = [ratio_from([value]) for value in values]
    assert arithmetic_mean(ratios).value == pytest.approx(statistics.fmean(values))
    assert geometric_mean(ratios).value == pytest.approx(statistics.geometric_mean(values))


@given(st.lists(st.floats(1, 1.2), min_size=5, max_size=12))
def test_an_interval_that_is_too_narrow_is_widened_and_stays_so_in_an_average(ratios):
    ratio = ratio_from(ratios)
    widened = ratio.no_narrower_than(0.01)
    assert widened.value == ratio.value
    assert widened.loss().half_width == pytest.approx(max(ratio.loss().half_width, 0.01), rel=1e-3)
    assert geometric_mean([widened] * 11).loss().half_width == pytest.approx(widened.loss().half_width)


def test_the_variance_that_is_planned_for_gives_the_half_width_in_the_fewest_rounds():
    values = [1.0, 1.1, 1.2, 1.05, 1.15]
    assert len(values) == MIN_ROUNDS
    assert round_variance_within(mean_interval(values)) == pytest.approx(statistics.variance(values), rel=1e-5)


def test_holm_steps_down_and_stops():
    assert holm_rejections({"a": 0.012, "b": 0.016, "c": 0.03, "d": 0.04}) == ["a", "b"]
    assert holm_rejections({"a": 0.02, "b": 0.02, "c": 0.02}) == []


def test_coverage_under_the_real_schedule_and_stopping_rule():
    found = [trial for spread in coverage.SPREADS for seed in range(25) for trial in coverage.trials(spread, seed)]
    for covered, width in coverage.scores(found).values():
        assert covered >= 0.93
        assert width <= 1.5
