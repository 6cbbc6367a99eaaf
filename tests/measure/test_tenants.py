"""The schedule and the figures of `share`, on a simulated card."""

import pytest
from msgspec.structs import replace

from harness.analysis.gate import judge
from harness.results.records import Fault
from harness.rpc import requests as rpc
from tests.support.made_runs import CARD
from tests.support.shared_card import HEAVY, LIGHT, SharedCard, share, tenants_run


def losses(summary, scenario):
    return [cell.loss and cell.loss.pct for cell in summary.cells if cell.scenario == scenario]


def statuses(summary):
    """Native's, then the product's."""
    return [[cell.status for cell in summary.cells if cell.scenario == name] for name in ("native", "product")]


def test_the_cost_of_sharing_is_told_from_the_products_own():
    summary = share(tenants_run(shares=(70, 30)), SharedCard())
    assert losses(summary, "native") == pytest.approx([100, 100], abs=1)
    assert losses(summary, "product") == pytest.approx([120, 120], abs=1)
    light, heavy = (cell.tenant for cell in summary.cells if cell.scenario == "product")
    assert [heavy.alone_loss.pct, heavy.loss_beside_native.pct] == pytest.approx([10, 10], abs=1)
    assert light.p99_loss.low_pct < 120 < light.p99_loss.high_pct
    assert [heavy.alone_share.value, heavy.achieved_share.value] == pytest.approx([1 / 1.1, 1 / 2.2], rel=0.01)
    assert light.achieved_share is None
    native, product = summary.sharings[0].columns
    assert [native.total_throughput.value, product.total_throughput.value] == pytest.approx([1, 1 / 1.1], rel=0.01)
    unfair = (1 / 70 + 1 / 30) ** 2 / (2 * (1 / 70**2 + 1 / 30**2))
    assert [native.fairness.value, product.fairness.value] == pytest.approx([1, unfair], rel=0.01)
    assert summary.cautions == []


def test_intervals_hold_the_truth():
    held = []
    for seed in range(25):
        summary = share(tenants_run(seed=seed, time_budget_s=70), SharedCard(seed, spread=0.04))
        loss, total = summary.cells[1].loss, summary.sharings[0].columns[1].total_throughput
        held += [loss.low_pct < 120 < loss.high_pct, total.low < 1 / 1.1 < total.high]
    assert sum(held) >= 46


def test_a_limiter_is_timed_after_its_burst_in_every_round():
    class Limited(SharedCard):
        def slowdown(self, worker, busy_s):
            return 3 if worker.scenario == "product" and busy_s > 4 else len(self.busy_since)

    summary = share(tenants_run(), Limited())
    assert losses(summary, "product") == pytest.approx([200, 200], abs=2)
    assert summary.cells[1].tenant.alone_loss.pct == pytest.approx(200, abs=2)
    assert judge(summary, {"product": 300}).outcome == "pass"

    hurried = share(tenants_run(time_budget_s=60), Limited())
    assert hurried.cells[1].loss.low_pct is not None
    assert judge(hurried, {"product": 300}).outcome == "inconclusive"


def test_a_time_that_never_settles_gives_no_figure():
    class Leaking(SharedCard):
        def slowdown(self, worker, busy_s):
            return 1 + busy_s / 10 * (worker == ("product", 2) and len(self.busy_since) > 1)

    summary = share(tenants_run(), Leaking())
    assert statuses(summary) == [["ok", "ok"], ["failed", "unsettled"]]


@pytest.mark.parametrize("exclusive", [False, True])
def test_tenants_that_are_alike_are_timed_alone_once_and_nobody_else_is_up(exclusive):
    class Watched(SharedCard):
        def ask_all(self, requests, in_order=False):
            if exclusive and isinstance(requests[0], rpc.StartWorker) and requests[0].scenario == "product":
                assert len(requests) == 1
            return super().ask_all(requests, in_order)

        def slowdown(self, worker, busy_s):
            assert self.busy_since.keys() in (self.up, set())
            return super().slowdown(worker, busy_s)

    run = tenants_run([LIGHT, HEAVY, "model4", LIGHT, HEAVY], exclusive=exclusive, time_budget_s=1)
    summary = share(run, Watched())
    assert [each.tenant for each in run.rounds[0].samples if not each.beside_others] == [3, 1, 5] * 2
    assert losses(summary, "product") == pytest.approx([450] * 5, abs=10)


def second_tenant_is(change, scenario="product"):
    class Changed(SharedCard):
        def answer(self, request):
            answer = super().answer(request)
            return change(self, request, answer) if getattr(request, "worker", None) == (scenario, 2) else answer

    return share(tenants_run(), Changed())


@pytest.mark.parametrize(
    ("kind", "changes", "status"),
    [
        (rpc.GiveEvidence, {"libraries": []}, "bypassed"),
        (rpc.GiveEvidence, {"outputs": []}, "wrong-output"),
        (rpc.StartWorker, {"card": replace(CARD, uuid="GPU-2")}, "bypassed"),
    ],
)
def test_one_tenants_failed_proof_takes_its_neighbours_figures(kind, changes, status):
    summary = second_tenant_is(
        lambda _, request, answer: replace(answer, **changes) if type(request) is kind else answer
    )
    assert statuses(summary) == [["ok", "ok"], ["failed", status]]
    assert losses(summary, "product") == [None, None]
    assert summary.sharings[0].columns[1].total_throughput is None
    assert judge(summary, {"product": 1000}).outcome == "fail"


def test_a_starved_tenant_is_named():
    def starve(card, request, answer):
        return Fault("timeout", "no answer") if type(request) is rpc.TakeTurn and len(card.up) > 1 else answer

    assert "no step for 30 s beside the other tenants" in second_tenant_is(starve).cells[3].cause


def test_tenants_that_cannot_run_together_natively_still_have_their_baseline():
    def refuse(card, request, answer):
        return Fault("failed", "device busy") if type(request) is rpc.StartWorker and len(card.up) > 1 else answer

    summary = second_tenant_is(refuse, "native")
    assert statuses(summary) == [["failed", "failed"], ["ok", "ok"]]
    assert losses(summary, "product") == pytest.approx([120, 120], abs=1)


def test_a_tenant_that_fails_natively_ends_the_run():
    summary = second_tenant_is(lambda _, request, answer: Fault("failed", "bad model"), "native")
    assert statuses(summary) == [["failed", "failed"]] * 2
    assert (summary.rounds, summary.cells[3].cause) == (1, "alone and native, bad model")


def test_a_neighbours_pause_spoils_the_round_for_all():
    def pause(card, request, answer):
        is_second_round = sum(type(each) is rpc.BeginRound for each in card.requests) == 2
        is_paused = type(request) is rpc.TakeTurn and len(card.up) > 1 and is_second_round
        return replace(answer, paused_s=0.5) if is_paused else answer

    summary = second_tenant_is(pause)
    assert [cell.times.rounds for cell in summary.cells] == [6, 5, 6, 5]


@pytest.mark.parametrize("requests", [25, 60, 100, 150, 190])
def test_an_interrupted_run_is_finished(requests):
    class Interrupted(SharedCard):
        def answer(self, request):
            if len(self.requests) > requests:
                raise KeyboardInterrupt
            return super().answer(request)

    run = tenants_run()
    with pytest.raises(KeyboardInterrupt):
        share(run, Interrupted())
    summary = share(run, SharedCard(1))
    assert losses(summary, "product") == pytest.approx([120, 120], abs=1)
    assert judge(summary, {"product": 130}).outcome == "pass"


@pytest.mark.parametrize(("time_budget_s", "warm_up_s"), [(None, 0), (60, 3)])
def test_a_products_burst_is_waited_out_only_where_no_check_has_found_it_steady(time_budget_s, warm_up_s):
    run, card = tenants_run(time_budget_s=time_budget_s), SharedCard()
    native, product = run.header.plan.scenarios
    run.header.plan = replace(run.header.plan, scenarios=(native, replace(product, warm_up_s=3)))
    share(run, card)
    turns = [each for each in card.requests if isinstance(each, rpc.TakeTurn) and each.scenario == "product"]
    assert max(each.warm_up_s for each in turns) == pytest.approx(warm_up_s, abs=0.3)
