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
    assert figure == (pytest.approx(float(number) * unit[1]), 2)


def test_a_unit_may_stand_before_the_figure_and_is_never_guessed():
    assert figure_in("90.00 percentile latency (ns)   : 27008000\n", NUMBER) == (27008000, 1)
    for output in ("elapsed: 2\nms of other things", "TPS: 2000.0"):
        with pytest.raises(HarnessError, match=r"no unit beside it.*\(\?P<latency_ms>"):
            figure_in(output, NUMBER)


def test_a_groups_name_gives_its_unit_and_must_agree_with_the_output():
    assert figure_in("TTFT 62", re.compile(r"TTFT (?P<ttft_ms>\d+)")).nanoseconds == 62e6
    assert figure_in("took 2 min", re.compile(r"took (?P<whole_min>\d+)")).nanoseconds == 120e9
    for pattern, cause in ((r"(?P<took_ms>\d+)", "names another unit"), (r"(?P<tokens_per_s>\d+)", "a rate")):
        with pytest.raises(HarnessError, match=cause):
            figure_in("took 2 s", re.compile(pattern))


@pytest.mark.parametrize(
    ("output", "cause"),
    [("nothing", "does not match"), ("time: 0 s", "positive"), ("time: 1,5 s", "'1,5'"), ("speed: 30 it/s", "a rate")],
)
def test_what_is_not_a_time_is_no_figure(output, cause):
    with pytest.raises(HarnessError, match=cause):
        figure_in(output, NUMBER)


@pytest.mark.parametrize(
    ("output", "pattern", "milliseconds"),
    [
        # timeit changes its unit with the time, and so from one scenario to the next.
        ("500 loops, best of 5: 950 usec per loop", r"5: ([\d.]+)", 0.95),
        ("200 loops, best of 5: 1.2 msec per loop", r"5: ([\d.]+)", 1.2),
        ("took 80 \N{MICRO SIGN}s", r"took (\S+)", 0.08),
        ("took 1.5h", r"took ([\d.]+)", 5_400_000),
        ("took 30" + " " * 39 + "ms", r"took (\d+)", 30),
        ("12 ms/step", r"(\d+) ms", 12),
        ("12 ms per sample", r"(\d+) ms", 12),
        ("30 it/s, 12 ms", r"(\d+) ms", 12),
        ('{"latency_ms": 12.5}', r": ([\d.]+)", 12.5),
        ("time in ms: 2e-2", r": (\S+)", 0.02),
        ("real 0m2.5s", r"0m([\d.]+)s", 2500),
        ("steps 20 min 12.5 ms", r"min ([\d.]+)", 12.5),
        ("bert,32,12.5,13.1", r"bert,32,(?P<step_s>[\d.]+),", 12_500),
    ],
)
def test_times_as_programs_print_them(output, pattern, milliseconds):
    assert figure_in(output, re.compile(pattern)).nanoseconds == round(milliseconds * 1e6)


@pytest.mark.parametrize("output", ["1,234.5 ms", "12,5 ms", "2e-05 s", "1m2.5s", "2 min 3 s", "1:02.5 s"])
@pytest.mark.parametrize("pattern", [r"time ([\d.]+)", r"([\d.]+) ?m?s"])
def test_a_part_of_a_time_is_no_figure(output, pattern):
    with pytest.raises(HarnessError, match="only a part of the time"):
        figure_in(f"time {output}\n", re.compile(pattern))


def test_a_greedy_pattern_that_leaves_its_group_one_digit_is_refused():
    with pytest.raises(HarnessError, match=r"'5', which is only a part"):
        figure_in("start\ntook 12.5 ms\nend", re.compile(r"took.*([\d.]+) ms"))


@pytest.mark.parametrize(
    "output",
    [
        "Samples per second: 30",
        "speed (images/s): 30",
        "Throughput: 30",
        "tokens_per_s: 30",
        "at: 30 FPS",
        "at: 30 it/secs",
        "at: 30 tokens per seconds",
    ],
)
def test_a_rate_is_no_figure(output):
    with pytest.raises(HarnessError, match="a rate"):
        figure_in(output, re.compile(r": (\d+)"))
