"""Test products whose cost is known by construction, since their steps and delays run by the clock."""

import csv
import io

import pytest

from tests.support.cli import ONE_ROUND, causes, workload
from tests.support.products import product

STEADY = ("--models", workload("steady"), "--device", "cpu")


def check_loss(cell, truth, margin):
    assert cell["loss"]["pct"] == pytest.approx(truth, abs=margin)
    assert cell["loss"]["low_pct"] < cell["loss"]["pct"] < cell["loss"]["high_pct"]


def test_a_fixed_cost_is_fifty_percent_and_the_control_nothing(harness):
    scenarios = f"{product(harness, 'cost')}:ngpu,control"
    summary = harness.summary("compare", "--scenarios", scenarios, *STEADY, "--ci-width", "10%")
    _, cost, control = summary["cells"]
    check_loss(cost, 50, margin=4)
    check_loss(control, 0, margin=3)
    assert summary["rounds"] >= 5


def test_periodic_stalls_are_fifty_percent(harness):
    # Stalls fall into turns by chance, so the run must not stop at an interval that is wider than the margin.
    scenario = f"{product(harness, 'stalls')}:ngpu"
    summary = harness.summary("compare", "--scenarios", scenario, *STEADY, "--ci-width", "3%")
    _, stalls = summary["cells"]
    check_loss(stalls, 50, margin=9)
    # A median would have hidden the stalls.
    assert stalls["times"]["p50_ms"] < 4.4 < 20 < stalls["times"]["p99_ms"]
    assert summary["rounds"] >= 5


def test_a_token_bucket_is_timed_after_its_burst(harness):
    file = product(harness, "bucket", exclusive=True, burst="0.6s")
    summary = harness.summary("compare", "--vgpu", file, "--scenarios", "ngpu", *STEADY, *ONE_ROUND)
    assert summary["cells"][1]["loss"]["pct"] == pytest.approx(100, abs=10)


def test_a_sweep_counts_the_round_trips(harness):
    counts = (1, 3, 20)
    files = [product(harness, "trips", "remote", f"trips{count}", {"TEST_TRIPS": str(count)}) for count in counts]
    flags = ("--vgpu", ",".join(files), "--rtt", "0,2ms,6ms", "--max-loss", "100%", *STEADY, *ONE_ROUND)
    summary = harness.summary("sweep", *flags)
    assert causes(summary) == {}
    assert [fit["line"]["round_trips"] for fit in summary["fits"]] == pytest.approx(counts, rel=0.1)

    rows = list(csv.DictReader(io.StringIO(harness("report", "runs/latest", "--format", "csv").stdout)))
    (three_trips,) = (row for row in rows if row["scenario"] == "trips3:rtt-2ms")
    # Twice a 4 ms step leaves 4 ms for three round trips.
    assert float(three_trips["max_rtt_ms"]) == pytest.approx(4 / 3, rel=0.25)
