import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis.latency import Point, Reach, fit_line, reach_within, shape_of

RTTS = (0.1, 0.7, 2.1, 5.1, 10.1)


def analyse(time_at, limit_ms=0.0, half_width=0.0):
    points = [Point(rtt, time_at(rtt), half_width) for rtt in RTTS]
    line = fit_line(points)
    shape = shape_of(points, line)
    return line, shape, reach_within(points, line, shape, limit_ms)


@given(st.floats(0.1, 500), st.integers(1, 200), st.floats(0.2, 10))
def test_a_line_gives_back_its_slope_and_its_addresses(base, trips, crossing):
    line, shape, reach = analyse(lambda rtt: base + trips * rtt, base + trips * crossing)
    assert (line.time_at_zero_ms, line.round_trips, reach.rtt_ms) == pytest.approx((base, trips, crossing))
    assert (shape, reach.kind) == ("linear", "at")


def test_nothing_is_extrapolated():
    assert analyse(lambda rtt: 10 + rtt, limit_ms=50)[2] == Reach("beyond", 10.1)
    assert analyse(lambda rtt: 10 + rtt, limit_ms=10.05)[2] == Reach("below", 0.1)


def test_a_bend_is_named_and_read_from_point_to_point():
    _, shape, reach = analyse(lambda rtt: 10 + 4 * max(rtt - 2.1, 0), limit_ms=11)
    assert (shape, reach.rtt_ms) == ("bends", pytest.approx(2.35))


def test_scatter_is_a_poor_fit_unless_the_intervals_explain_it():
    scatter = dict(zip(RTTS, (10, 13, 10, 17, 19), strict=True))
    assert analyse(scatter.get)[1] == "poor"
    assert analyse(scatter.get, half_width=0.3)[1] == "linear"
