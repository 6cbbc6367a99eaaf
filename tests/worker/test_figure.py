import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import HarnessError
from harness.plan.patterns import groups_in
from harness.worker import figure

NUMBER = r": (\S+?)(?=[a-z ]|$)"


def figure_in(output, pattern):
    """In nanoseconds, or a rate with its unit."""
    found, _ = figure.figure_in(output, *groups_in([pattern]))
    assert found.more_is_better == bool(found.rate_unit)
    return (found.values[0], found.rate_unit) if found.rate_unit else found.values[0]


@given(st.decimals("0.01", 10**5, places=2), st.sampled_from([("ms", 1e6), (" seconds", 1e9), (" us", 1e3)]))
def test_the_last_figure_is_read_in_its_unit(number, unit):
    output = f"warm-up: 9 s\r\nEvaluation time: {number}{unit[0]}\r\n"
    assert figure_in(output, NUMBER) == pytest.approx(float(number) * unit[1])


def test_a_unit_may_stand_before_the_figure_and_is_never_guessed():
    assert figure_in("90.00 percentile latency (ns)   : 27008000\n", NUMBER) == 27008000
    for output in ("elapsed: 2\nms of other things", "TPS: 2000.0", "Throughput: 30", "speed: 3 s/s"):
        with pytest.raises(HarnessError, match=r"no unit beside it.*\(\?P<latency_ms>"):
            figure_in(output, NUMBER)


def test_a_groups_name_gives_its_unit_and_must_agree_with_the_output():
    assert figure_in("TTFT 62", r"TTFT (?P<ttft_ms>\d+)") == 62e6
    assert figure_in("took 2 min", r"took (?P<whole_min>\d+)") == 120e9
    assert figure_in("TPS 20", r"TPS (?P<output_tokens_per_s>\d+)") == (20, "tokens/s")
    for output, name in (("2 s", "took_ms"), ("2 s", "tokens_per_s"), ("2 tok/s", "took_ms"), ("2 it/min", "per_s")):
        with pytest.raises(HarnessError, match="names another unit"):
            figure_in(output, rf"(?P<{name}>\d+)")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("nothing", "does not match"),
        ("time: 0 s", "positive"),
        ("time: 1,5 s", "'1,5'"),
        ("speed: -3 it/s", "positive"),
    ],
)
def test_what_is_no_positive_number_is_no_figure(output, cause):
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
        ("latency_ms=12 qps=80", r"ms=(\d+)", 12),
        ("latency_ms=12 qps 80", r"ms=(?P<latency_ms>\d+)", 12),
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
    assert figure_in(output, pattern) == round(milliseconds * 1e6)


@pytest.mark.parametrize("output", ["1,234.5 ms", "12,5 ms", "2e-05 s", "1m2.5s", "2 min 3 s", "1:02.5 s"])
@pytest.mark.parametrize("pattern", [r"time ([\d.]+)", r"([\d.]+) ?m?s"])
def test_a_part_of_a_time_is_no_figure(output, pattern):
    with pytest.raises(HarnessError, match="only a part of the number"):
        figure_in(f"time {output}\n", pattern)


def test_a_greedy_pattern_that_leaves_its_group_one_digit_is_refused():
    with pytest.raises(HarnessError, match=r"'5', which is only a part"):
        figure_in("start\ntook 12.5 ms\nend", r"took.*([\d.]+) ms")


@pytest.mark.parametrize(
    ("output", "rate"),
    [
        ("Samples per second: 30", (30, "Samples/s")),
        ("speed (images/s): 30", (30, "images/s")),
        ("tokens_per_s: 30", (30, "tokens/s")),
        ("at: 30 FPS", (30, "frames/s")),
        ("at: 30it/s", (30, "it/s")),
        ("at: 30 tokens per seconds", (30, "tokens/s")),
        ("at: 30 requests/min", (0.5, "requests/s")),
        ("fps: 30 min= 1", (30, "frames/s")),
        ("read: 30 kB/s", (30, "kB/s")),
    ],
)
def test_a_rate_is_read_with_its_unit(output, rate):
    assert figure_in(output, r": (\d+)") == rate


@pytest.mark.parametrize(
    ("output", "pattern", "cause"),
    [
        ("latency_ms=12 qps 80", r"=(\d+)", "two units"),
        ("Throughput: 3.2M tok/s", r": ([\d.]+)", "only a part"),
        ("Throughput: 3.2m tok/s", r": ([\d.]+)", "only a part"),
        ("rate 1.8k", r"(?P<tok_per_s>[\d.]+)", "only a part"),
        ("TPS 2000", r"(?P<tok_s>\d+)", "no unit"),
    ],
)
def test_a_unit_that_could_be_misread_is_asked_for(output, pattern, cause):
    with pytest.raises(HarnessError, match=cause):
        figure_in(output, pattern)
