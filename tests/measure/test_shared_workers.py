import pytest
from msgspec.structs import replace

from harness.plan.model import Link, Scenario
from harness.results.records import Fault, Figure, LinkFacts, RttProbe, Turn
from harness.rpc import requests as rpc
from tests.support.simulation import Noise, SimulatedAgent, complete, empty_run

RTTS_MS = (0, 2, 10, 100)


class Linked(SimulatedAgent):
    """A remote step is 1 ms and three round trips. It hangs at one delay."""

    def __init__(self, hangs_at=None):
        super().__init__(Noise(), 0)
        self.hangs_at = hangs_at

    def answer(self, request):
        if isinstance(request, rpc.OpenLink):
            return LinkFacts("tun", 1e9)
        if not isinstance(request, rpc.ProbeLink | rpc.TakeTurn) or request.scenario == "native":
            return super().answer(request)
        rtt_s = request.link.rtt_s if request.link else int(request.scenario) / 1e3
        if isinstance(request, rpc.ProbeLink):
            return RttProbe(rtt_s, 0.0, 9)
        self.now += 0.01
        return (
            Fault("timeout", "hung") if rtt_s == self.hangs_at else Turn([Figure([1e6 + 3e9 * rtt_s] * request.steps)])
        )

    def started(self):
        return [each.scenario for each in self.requests if isinstance(each, rpc.StartWorker)]


def sweep(agent, trains=False):
    run = empty_run(models=["model0", "model2"], time_budget_s=1)
    native, product = run.header.plan.scenarios
    layer = replace(product.layer, mode_name="remote", has_port=True)
    points = [Scenario(f"{ms}", f"{ms}", f"{ms}", layer, Link(ms / 1e3), swept=True) for ms in RTTS_MS]
    workloads = tuple(replace(each, trains=trains) for each in run.header.plan.workloads)
    run.header.plan = replace(run.header.plan, scenarios=(native, *points), workloads=workloads)
    cells = [cell for cell in complete(run, agent).cells if cell.scenario != "native"]
    return [pytest.approx(cell.times.time_ms) if cell.times else cell.status for cell in cells]


def test_the_points_share_one_worker_and_each_is_timed_at_its_own_delay():
    agent = Linked()
    assert sweep(agent) == [1, 7, 31, 301] * 2
    assert agent.started() == ["native", "0"]
    assert sum(isinstance(each, rpc.Load) and each.scenario != "native" for each in agent.requests) == 2


def test_steps_that_differ_get_a_worker_for_each_point():
    agent = Linked()
    assert sweep(agent, trains=True) == [1, 7, 31, 301] * 2
    assert agent.started() == ["native", "0", "2", "10", "100"]


@pytest.mark.parametrize("place", range(len(RTTS_MS)))
def test_a_point_that_hangs_costs_the_others_nothing(place):
    expected = [1, 7, 31, 301]
    expected[place] = "timeout"
    assert sweep(Linked(hangs_at=RTTS_MS[place] / 1e3)) == expected * 2
