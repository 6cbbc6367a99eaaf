import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis.settling import find_settling


def series(*levels, noise=0.02, seed=0):
    """Each level is a step time and how long it lasts."""
    steps = np.concatenate([np.full(round(seconds / step_s), step_s) for step_s, seconds in levels])
    return steps * np.random.default_rng(seed).lognormal(0, noise, len(steps))


@given(st.floats(0.0005, 0.2), st.floats(0, 0.3), st.integers(0, 1000))
def test_noise_alone_settles_at_its_mean(step_s, noise, seed):
    steps = series((step_s, 12), noise=noise, seed=seed)
    found = find_settling(steps, False, None, is_last_look=True)
    assert (found.outcome, found.step_s) == ("settled", pytest.approx(steps.mean(), rel=0.1))


@given(st.floats(0.5, 5.4), st.sampled_from([0.3, 0.8, 1.2, 3.0]), st.integers(0, 1000))
def test_a_change_in_the_first_half_is_left_behind(after_s, factor, seed):
    found = find_settling(series((0.004, after_s), (0.004 * factor, 12 - after_s), seed=seed), False, None, False)
    assert (found.outcome, found.slowed) == ("settled", factor > 1)
    assert after_s - 0.02 <= found.seconds <= after_s + 0.6
    assert found.step_s == pytest.approx(0.004 * factor, rel=0.01)


@given(st.floats(6.5, 11.5), st.sampled_from([0.3, 0.8, 1.2, 3.0]), st.integers(0, 1000))
def test_a_change_in_the_second_half_needs_more_time(after_s, factor, seed):
    steps = series((0.004, after_s), (0.004 * factor, 12 - after_s), seed=seed)
    assert find_settling(steps, False, None, False).outcome == "unsettled"


@given(st.integers(30, 300))
def test_a_block_is_whole_cycles(period):
    steps = np.tile([0.004] * (period - 1) + [0.004 + 0.002 * period], 2000 // period + 1)
    found = find_settling(steps, False, None, is_last_look=True)
    assert found.block_steps % period == 0 or found.block_steps > 20 * period


@given(st.lists(st.floats(1e-7, 100), min_size=1, max_size=60), st.booleans(), st.booleans(), st.booleans())
def test_any_series_gives_a_finding(steps, is_native, drifts, is_last):
    steps = np.array(steps)
    found = find_settling(steps, is_native, steps[::-1] if drifts else None, is_last)
    assert 0 <= found.steps < len(steps) and found.block_steps >= 1
    assert steps.min() * 0.999 <= found.step_s <= steps.max() * 1.001
