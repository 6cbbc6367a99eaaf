"""The schedule of an LLM server, on a simulated one."""

import pytest
from msgspec.structs import replace

from harness.analysis.summary import summarise
from harness.measure.pool import Stopwatch
from harness.measure.schedule import Schedule
from harness.plan.options import Options
from harness.plan.programs import server_workloads
from harness.results import records
from harness.rpc import requests as rpc
from tests.support.shared_card import SharedCard, tenants_run
from tests.support.simulation import NoRecorder

REQUEST_S, STALL_S = 0.08, 0.6


class StallingServer(SharedCard):
    """Under the product, every 50th request since its start stalls. A start takes a minute."""

    def answer(self, request):
        match request:
            case rpc.StartWorker():
                assert not self.up
                self.now, self._count = self.now + 60, 0
            case rpc.Load():
                return records.Loaded(60, REQUEST_S, REQUEST_S, [[], [], []], "cuda:0", ["cuda:0"], [])
            case rpc.TakeTurn():
                self._serve(request.scenario, request.warm_up_steps, request.warm_up_s)
                times = self._serve(request.scenario, request.steps, request.seconds)
                figures = [records.Figure(times, name=name) for name in ("request_latency", "ttft", "tpot")]
                rate = records.Figure([1e9 * len(times) / sum(times)], name="output_tokens", more_is_better=True)
                return records.Turn([*figures, rate], throttle_reasons=[])
            case rpc.ReadCpuUse():
                self.now += request.after_s
            case rpc.WatchCard():
                return None
            case rpc.GiveEvidence():
                return replace(super().answer(request), outputs=[])
        return super().answer(request)

    def _serve(self, scenario, count, seconds):
        times, end_s = [], self.now + seconds
        while len(times) < count or self.now < end_s:
            self._count += 1
            took_s = REQUEST_S * self._random.lognormvariate(0, 0.002)
            took_s += STALL_S * (scenario == "product" and self._count % 50 == 0)
            self.now += took_s
            times.append(1e9 * took_s)
        return times


class Listener(NoRecorder):
    def __init__(self):
        self.lines = []

    def say(self, line):
        self.lines.append(line)


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_stall_is_in_the_loss_and_a_slow_start_is_announced(seed):
    run, server, progress = tenants_run(seed=seed), StallingServer(seed), Listener()
    workloads = server_workloads("llm-server", Options(llm_server="serve {port}", concurrency="1"), None, "full")
    run.header.plan = replace(run.header.plan, workloads=tuple(workloads), tenants=())
    Schedule(run, server, NoRecorder(), Stopwatch(lambda: server.now, 0.0), progress).complete()
    loss = summarise(run).cells_by_name()["llm-server at concurrency 1: Request latency, mean", "product"].loss
    true_pct = 100 * STALL_S / 50 / REQUEST_S
    assert loss.pct == pytest.approx(true_pct, abs=5)
    assert sum("took 61 s to start" in line and "122 s a round" in line for line in progress.lines) == 1
