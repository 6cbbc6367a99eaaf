"""Test products whose cost is known by construction, since their steps and delays run by the clock."""

import csv
import io
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from harness.results.store import load_run
from tests.support.cli import ONE_ROUND, causes, wait_until, workload
from tests.support.known_losses import FORKED, cost, measure
from tests.support.products import product

STEADY = ("--models", workload("steady"), "--device", "cpu")
# For two steady-state checks, on a slow host too.
ROOM_FOR_CHECKS = ("--time-budget", "65s")
POLLER = """
[local]
server = ["sh", "-c", "while :; do :; done"]
env = { LD_PRELOAD = "libanl.so.1" }
survives_fork = true
"""


# It takes over a minute by the clock. The other costs run on the simulated machine, and in tests/benchmarks.
def test_a_limiter_is_within_five_percent_and_its_interval_holds_the_truth(harness):
    # One run cannot show 9 in 10, so a miss gets a second. tests/measure counts them on a simulated machine.
    for _ in range(2):
        ratio, (low, high), truth = measure(harness, "limiter", FORKED)
        assert ratio == pytest.approx(truth, rel=0.05)
        # The limiter makes up for the host's stalls and native cannot, so the truth is up to 2% lower on a noisy host.
        if holds_the_truth := low <= truth <= high * 1.02:
            break
    assert holds_the_truth


def test_shapes_that_are_seen_for_the_first_time_do_not_count(harness):
    # A longer delay than cross-az makes first sights dearer, and the host's noise smaller beside them.
    far = harness.write("far.toml", 'mode = "remote"\n[link]\nrtt = "5ms"')
    flags = ("--scenarios", far, "--models", cost("lengths"), "--device", "cpu", "--ci-width", "1000%")
    summary = harness.summary("compare", *flags, *ROOM_FOR_CHECKS)
    native, remote = (cell["times"] for cell in summary["cells"])
    # Warm, a step waits once. With a new shape it waits four times more.
    assert 5 < remote["time_ms"] - native["time_ms"] < 11
    assert remote["p90_ms"] < native["p90_ms"] + 15


def test_a_server_that_polls_does_not_slow_native(harness):
    harness.prefix = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    flags = ("--vgpu", harness.write("poller.toml", POLLER), "--scenarios", "local", "--models", "probe-launch")
    summary = harness.summary("compare", *flags, "--device", "cpu", "--ci-width", "1000%", *ROOM_FOR_CHECKS)
    rounds = load_run(harness.folder / "runs/latest").rounds
    (found,) = (check.settling for check in rounds[0].checks if check.scenario == "local")
    assert found.idle_cores > 0.7
    # Where the host slowed down during the check, that is the reason given.
    assert found.slowed or "cores busy while it is idle" in summary["cautions"][0]["text"]
    # With the server up beside it, native would be as slow, and the loss zero.
    assert summary["cells"][1]["loss"]["pct"] > 40
    samples = [sample for measured in rounds for sample in measured.samples]
    assert [sample.alone for sample in samples if sample.scenario == "local"] == [True] * summary["rounds"]


@pytest.mark.parametrize("disturbance", ["everything", "worker", "load"])
def test_a_round_that_is_paused_or_crowded_out_is_measured_again(harness, disturbance):
    scenario = f"{product(harness, 'announces')}:ngpu"
    flags = ("--scenarios", scenario, *STEADY, "--time-budget", "14s", "--run-dir", "run")
    controller = harness.start("compare", *flags)
    wait_until((harness.folder / "timing").exists)
    if disturbance == "load":
        spin = [sys.executable, "-c", "import time\nend = time.time() + 2\nwhile time.time() < end: pass"]
        for hog in [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]:
            hog.wait()
    else:
        pid = int((harness.folder / "timing").read_text())
        targets = harness.processes() if disturbance == "everything" else [psutil.Process(pid)]
        for number in (signal.SIGSTOP, signal.SIGCONT):
            for process in targets:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
            time.sleep(1)
    controller.communicate()

    summary = harness.summary("report", "run")
    native, under = (cell["times"] for cell in summary["cells"])
    _, *later = load_run(harness.folder / "run").rounds
    assert under["steps"] <= sum(
        len(each.step_ns) for own in later for each in own.samples if each.scenario != "native"
    )
    # One stall of the host would move the mean of so few steps.
    assert under["p50_ms"] / native["p50_ms"] == pytest.approx(1.5, rel=0.1)
    (note,) = (caution["text"] for caution in summary["cautions"] if caution["kind"] == "remeasured")
    assert "round 1 of" in note and ("other programs used" if disturbance == "load" else "paused for") in note


def test_a_sweep_counts_the_round_trips(harness):
    # Beside delays this long, a step that loses its core for a few milliseconds moves no count.
    counts = (1, 3, 8)
    files = [
        product(harness, "trips", "remote", f"trips{count}", {"HARNESS_TEST_TRIPS": str(count)}) for count in counts
    ]
    flags = ("--vgpu", ",".join(files), "--rtt", "0,10ms,60ms", "--max-loss", "2000%", *STEADY, *ONE_ROUND)
    summary = harness.summary("sweep", *flags)
    assert causes(summary) == {}
    assert [fit["line"]["round_trips"] for fit in summary["fits"]] == pytest.approx(counts, rel=0.1)

    rows = list(csv.DictReader(io.StringIO(harness("report", "runs/latest", "--format", "csv").stdout)))
    (three_trips,) = (row for row in rows if row["scenario"] == "trips3:rtt-10ms")
    # The product's 4 ms step and its three round trips may take 21 times as long as native's step.
    native_ms = summary["cells"][0]["times"]["time_ms"]
    assert float(three_trips["max_rtt_ms"]) == pytest.approx((21 * native_ms - 4) / 3, rel=0.1)
