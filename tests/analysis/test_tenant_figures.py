import math
import random

import numpy as np
import pytest

from harness.analysis.intervals import Timing, jackknifed, paired_ratio
from harness.analysis.tails import Tail
from harness.analysis.tenant_figures import jain_index


@pytest.mark.parametrize("seed", range(20))
def test_jains_index_lies_between_one_nth_and_one_whatever_the_unit(seed):
    draw = random.Random(seed)
    amounts = [draw.lognormvariate(0, 2) for _ in range(draw.randint(2, 8))]
    assert 1 / len(amounts) < jain_index(amounts) < 1
    assert jain_index([each * 1e3 for each in amounts]) == pytest.approx(jain_index(amounts))
    assert jain_index([amounts[0]] * 3 + [0.0] * 2) == pytest.approx(3 / 5)


@pytest.mark.parametrize("seed", range(20))
def test_a_longer_round_weighs_no_more_in_a_p99(seed):
    rounds = dict(enumerate(np.random.default_rng(seed).lognormal(size=(5, 200)).tolist()))
    assert Tail({0: rounds[0]}).p99().value == pytest.approx(np.quantile(rounds[0], 0.99, method="inverted_cdf"))
    assert Tail(rounds | {0: rounds[0] * 7}).p99().value == pytest.approx(Tail(rounds).p99().value)
    assert not Tail({0: rounds[0] * 100, 1: rounds[1][:50]}).has_enough_steps


@pytest.mark.parametrize(("spread", "stalls"), [(0.02, 0), (0.3, 0), (0.05, 0.03), (0.05, 0.013), (0.05, 0.007)])
def test_a_p99s_interval_holds_the_truth_with_the_fewest_steps(spread, stalls):
    draw = np.random.default_rng(0)

    def steps(count):
        return draw.lognormal(0, spread, count) * np.where(draw.random(count) < stalls, draw.uniform(8, 12, count), 1)

    truth = np.quantile(steps(10**6), 0.99)
    tails = (Tail({number: steps(90) * draw.lognormal(0, 0.04) for number in range(1, 6)}) for _ in range(300))
    found = [tail.p99().estimate() for tail in tails]
    assert np.mean([each.low < truth < each.high for each in found]) > 0.93
    assert np.median([each.value for each in found]) == pytest.approx(truth, rel=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_any_figure_gets_the_interval_that_a_loss_does(seed):
    own, native = np.random.default_rng(seed).lognormal(size=(2, 3 + seed))
    general = jackknifed(range(len(own)), lambda rounds: math.fsum(own[list(rounds)]) / math.fsum(native[list(rounds)]))
    paired = paired_ratio(*(dict(enumerate(map(Timing, side))) for side in (own, native)))
    assert (general.value, general.freedom) == pytest.approx((paired.value, paired.freedom))
    assert general.errors == pytest.approx(paired.errors)
