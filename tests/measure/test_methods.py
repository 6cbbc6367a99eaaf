"""A method is one file, and a worker is a scenario's and a tenant's."""

import pytest
from msgspec.structs import replace

from harness.hosts.capabilities import AgentCapabilities
from harness.hosts.local import local_agent
from harness.measure import methods
from harness.measure.pool import Stopwatch, WorkerPool
from harness.measure.shared_workers import SharedWorkers
from harness.plan.options import Options
from harness.results.records import Round, WorkerId
from harness.rpc import requests as rpc
from tests.support.agents import plan_from
from tests.support.simulation import TRUE_RATIOS, Noise, SimulatedAgent, complete, empty_run

RATE_METHOD = """
from harness.measure.method import StepMethod
from harness.results.records import Figure
from harness.rpc.requests import TakeTurn

class StepsASecond(StepMethod):
    def take_turns(self, row):
        row.take(TakeTurn(worker, steps=7) for worker in row.alive())
        for (turn,) in (sample.turns for sample in row.samples.values()):
            turn.figures.append(Figure([1 / turn.mean_step_s], name="steps", unit="per_s", more_is_better=True))

METHOD = StepsASecond()
"""


def test_a_new_method_is_one_file_and_its_rate_loses_as_much_as_a_time(tmp_path, monkeypatch):
    (tmp_path / "steps_a_second.py").write_text(RATE_METHOD)
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    run = empty_run(models=["model5"])
    workload = replace(run.header.plan.workloads[0], method="steps_a_second", metric="steps")
    run.header.plan = replace(run.header.plan, workloads=(workload,))

    _, cell = complete(run, SimulatedAgent(Noise(), 0)).cells
    assert {sample.method for measured in run.rounds for sample in measured.samples} == {"steps_a_second"}
    assert cell.loss.pct == pytest.approx(100 * (TRUE_RATIOS["model5"] - 1))


def test_tenants_have_a_worker_each_and_share_their_scenarios_server(tmp_path):
    server = f'["sh", "-c", "echo started >> {tmp_path}/servers; touch {{scratch}}/up; sleep 100"]'
    (tmp_path / "acme.toml").write_text(f'[local]\nserver = {server}\nready = ["test", "-e", "{{scratch}}/up"]')
    command = f"echo $PPID >> {tmp_path}/workers"
    options = Options(vgpu=str(tmp_path / "acme.toml"), scenarios="local", command=(command,), device="cpu")
    workers, measured = [WorkerId("local", 1), WorkerId("local", 2)], Round(1)
    with local_agent() as agent:
        plan = plan_from(options, AgentCapabilities(agent))
        rpc.require(agent, rpc.Prepare(plan, None, ""))
        pool = WorkerPool(SharedWorkers(agent, plan), measured, set(), Stopwatch(lambda: 0.0, 0.0))
        assert pool.start([rpc.StartWorker(each, "harness.worker.command", ("command",)) for each in workers]) == {}
        pool.ask_all([rpc.TakeTurn(worker) for worker in workers])
    assert len(set((tmp_path / "workers").read_text().split())) == 2
    assert (tmp_path / "servers").read_text() == "started\n"
    assert list(measured.startups["local"]) == [1, 2]
