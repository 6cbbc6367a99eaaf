"""A link's delay changes under a running worker: between a sweep's points, and while a model loads or settles."""

import pytest

from harness.hosts.capabilities import AgentCapabilities
from harness.hosts.local import local_agent
from harness.plan.options import Options
from harness.results.records import WorkerId
from harness.results.store import load_run
from harness.rpc import requests as rpc
from tests.support.agents import plan_from
from tests.support.cli import ONE_ROUND, causes


def test_one_worker_serves_all_the_points_of_a_sweep(harness):
    flags = ("--models", "basic_gnn_gcn,probe-sync", "--rtt", "0,20ms,50ms,250ms", "--device", "cpu", *ONE_ROUND)
    summary = harness.summary("sweep", *flags)
    assert causes(summary) == {}
    # GCN waits once in each of its three layers.
    assert [fit["line"]["round_trips"] for fit in summary["fits"]] == pytest.approx([4, 1], rel=0.05)
    assert [column["added_rtt_ms"] for column in summary["columns"][2:]] == pytest.approx([20, 50, 250], rel=0.1)

    points = [cell for cell in summary["cells"] if cell["scenario"] != "native"]
    logs = {(harness.folder / "runs/latest" / cell["log"]).read_text() for cell in points}
    (log,) = logs
    assert log.count("Serving cpu") == 1
    assert all(cell["evidence"]["Waits for the server"] for cell in points)
    # The model was loaded at the first point's delay, so no other has a time for that.
    assert {cell["scenario"] for cell in points if cell["times"]["load_s"]} == {"rtt-0ms"}


def test_only_the_first_load_waits_for_the_link(harness):
    far = harness.write("far.toml", 'mode = "remote"\nlink.rtt = "30ms"')
    flags = ("--scenarios", far, "--models", "probe-sync", "--device", "cpu", "--ci-width", "1000%")
    times = harness.summary("compare", *flags)["cell"]["probe-sync", "far"]["times"]
    rounds = load_run(harness.folder / "runs/latest").rounds
    first, *later = (sample for measured in rounds for sample in measured.samples if sample.scenario == "far")
    assert times["first_step_s"] == first.loaded.first_step_s > 0.03
    assert len(later) >= 4
    assert min(sample.loaded.first_step_s for sample in later) < 0.03
    assert min(step_ns for sample in later for step_ns in sample.step_ns) > 30e6


def test_a_turn_can_go_without_the_delay_and_the_next_has_it_again():
    worker, options = WorkerId("rtt-100ms"), Options(rtt="0,100ms", models="probe-sync", device="cpu")
    with local_agent() as agent:
        for request in (
            rpc.Prepare(plan_from(options, AgentCapabilities(agent)), None, "a-token-for-the-tests"),
            rpc.OpenLink(worker.scenario),
            rpc.StartServer(worker.scenario),
            rpc.StartWorker(worker, "harness.worker", ("probe-sync",)),
            rpc.Load(worker, "probe-sync", undelayed=True),
        ):
            rpc.require(agent, request)
        undelayed, delayed = (rpc.require(agent, rpc.TakeTurn(worker, 3, undelayed=each)) for each in (True, False))
    assert min(undelayed.step_ns) < 100e6 < min(delayed.step_ns)
