"""A node with several cards. No node here has one, so what NVML and CUDA say in a pod is made up."""

import pytest
from msgspec.structs import replace

from harness import protocol
from harness.agent import service
from harness.errors import UsageError
from harness.plan.options import Options
from harness.plan.resolve import resolve
from harness.results.records import Card
from harness.results.resuming import require_same_settings
from harness.results.store import load_run
from tests.plan.test_resolve import Machine
from tests.support.cli import REPOSITORY

FIRST = Card("H100", "first", 132, 80 << 30)
SECOND = replace(FIRST, uuid="second")


@pytest.mark.parametrize(("given", "cuda_checks"), [(FIRST, 0), (SECOND, 1)])
def test_a_worker_that_sees_no_cuda_device_is_recorded_with_its_pods_card(monkeypatch, given, cuda_checks):
    checks, reader = [], object()
    monkeypatch.setattr(service.CardReader, "find", lambda uuid: reader if uuid == given.uuid else None)
    monkeypatch.setattr(service, "_ask_a_native_worker", lambda request: checks.append(request) or given)
    plan = resolve(Options(client_host="k8s://bench", scenarios="native", command="true"), Machine(gpu=True))
    requests = [protocol.Prepare(plan, FIRST, ""), protocol.Start("native"), protocol.Stop("native")]
    agent = service.Service()

    _, started, _ = agent.respond_to(protocol.Batch(requests, in_order=True))
    assert (started.answer.card, len(checks)) == (given, cuda_checks)
    assert agent._card is reader


def test_only_in_pods_does_a_run_resume_on_another_card_and_only_on_one_of_its_kind():
    header = load_run(REPOSITORY / "reports/control").header

    def resume(card, in_pods):
        plan = replace(header.plan, in_pods=in_pods)
        headers = (replace(header, plan=plan, machine=replace(header.machine, card=each)) for each in (FIRST, card))
        require_same_settings(*headers)

    resume(SECOND, in_pods=True)
    for card, in_pods in ((SECOND, False), (replace(SECOND, name="A100"), True)):
        with pytest.raises(UsageError, match=r"other settings \(card\)"):
            resume(card, in_pods)
