import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import HarnessError
from harness.worker.figure import figure_in

NUMBER = re.compile(r": (\S+?)(?=[a-z ]|$)", re.MULTILINE)


@given(st.decimals("0.01", 10**5, places=2), st.sampled_from([("ms", 1e6), (" seconds", 1e9), (" us", 1e3)]))
def test_the_last_figure_is_read_in_its_unit(number, unit):
    figure = figure_in(f"warm-up: 9 s\r\nEvaluation time: {number}{unit[0]}\r\n", NUMBER)
    assert figure == (pytest.approx(float(number) * unit[1]), True)


def test_a_unit_before_the_figure_or_none():
    assert figure_in("90.00 percentile latency (ns)   : 27008000\n", NUMBER) == (27008000, True)
    assert figure_in("elapsed: 2\nms of other things", NUMBER) == (2e9, False)


@pytest.mark.parametrize(
    ("output", "cause"),
    [("nothing", "does not match"), ("time: 0 s", "positive"), ("time: 1,5 s", "'1,5'"), ("speed: 30 it/s", "a rate")],
)
def test_what_is_not_a_time_is_no_figure(output, cause):
    with pytest.raises(HarnessError, match=cause):
        figure_in(output, NUMBER)
