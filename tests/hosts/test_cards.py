"""A node with several cards. No node here has one, so what NVML and CUDA say in a pod is made up."""

import pytest
from msgspec.structs import replace

from harness.agent import service
from harness.errors import UsageError
from harness.hosts.kubernetes.pod_agent import PodAgent
from harness.plan.options import Options
from harness.results.records import Card
from harness.results.resuming import require_same_settings
from harness.results.store import load_run
from harness.rpc import requests as rpc
from tests.plan.test_resolve import Machine
from tests.support.agents import command_worker, plan_from
from tests.support.cli import REPOSITORY

FIRST = Card("H100", "first", 132, 80 << 30)
SECOND = replace(FIRST, uuid="second")


@pytest.mark.parametrize(("given", "cuda_checks"), [(FIRST, 0), (SECOND, 1)])
def test_a_worker_that_sees_no_cuda_device_is_recorded_with_its_pods_card(monkeypatch, given, cuda_checks):
    checks, reader = [], object()
    monkeypatch.setattr(service.CardReader, "find", lambda uuid: reader if uuid == given.uuid else None)
    monkeypatch.setattr(service.Service, "_ask_a_native_worker", lambda _, request: checks.append(request) or given)
    plan = plan_from(Options(client_host="k8s://bench", scenarios="native", command=("true",)), Machine(gpu=True))
    agent = service.Service()

    class InThisProcess:
        def ask_all(self, requests, in_order=False):
            return list(map(rpc.answer_to, requests, agent.respond_to(rpc.Batch(requests, in_order))))

    pod = PodAgent(InThisProcess(), plan.scenarios[0])
    requests = [rpc.Prepare(plan, FIRST, ""), command_worker("native"), rpc.Stop("native")]
    _, started, _ = (rpc.require(pod, request) for request in requests)
    assert (started.card, len(checks)) == (given, cuda_checks)
    assert agent._card is reader


def test_only_in_pods_does_a_run_resume_on_another_card_and_only_on_one_of_its_kind():
    header = load_run(REPOSITORY / "reports/control").header

    def resume(card, in_pods):
        options = Options(client_host="k8s://bench" if in_pods else None)
        headers = (
            replace(header, options=options, machine=replace(header.machine, card=each)) for each in (FIRST, card)
        )
        require_same_settings(*headers)

    resume(SECOND, in_pods=True)
    for card, in_pods in ((SECOND, False), (replace(SECOND, name="A100"), True)):
        with pytest.raises(UsageError, match=r"other settings \(card\)"):
            resume(card, in_pods)
