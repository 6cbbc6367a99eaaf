"""Costs that short turns get wrong, with default settings, on a simulated machine and the real schedule."""

import itertools
import math
import random
from functools import partial

import pytest

from harness.analysis.gate import judge
from harness.plan.catalogue import GROUPS
from harness.plan.model import Mode
from harness.report.notes import budget_advice
from harness.results.records import Fault
from harness.rpc import requests as rpc
from tests.support import known_costs as costs
from tests.support.simulation import NoRecorder, complete, empty_run
from tests.support.stepwise import StepwiseAgent, suite_run, users_run


def steady(has_layer, age_s):
    return itertools.repeat(0.004 * (1.29 if has_layer else 1))


def slow_at_first(has_layer, age_s):
    """As when each of 300 shapes costs a round trip the first time."""
    return itertools.chain([0.03 if has_layer else 0.002] * 300, itertools.repeat(0.005 if has_layer else 0.002))


def stalls_by_the_clock(has_layer, age_s):
    """It is held for the last third of every 1.5 s."""
    while True:
        yield 0.004 + has_layer * (0 if age_s() % 1.5 < 1 else 1.5 - age_s() % 1.5)


def swinging(has_layer, age_s):
    """As HAMi-core does: a free second, then stalls whose length swings by feedback, ever less."""
    for number in itertools.count():
        swing = 0.5 * math.exp(-age_s() / 8) * math.cos(math.tau * age_s() / 3)
        yield 0.012 + has_layer * (age_s() > 4) * (number % 3 == 0) * 0.072 * (1 + swing)


def cold_after_a_pause(has_layer, age_s):
    """A product that is slow for 30 ms after it has been idle."""
    last = woke = 0.0
    while True:
        woke = age_s() if age_s() - last > 0.001 else woke
        step_s = 0.002 * (2 if has_layer else 1) * (1.5 if has_layer and age_s() - woke < 0.03 else 1)
        last = age_s() + step_s
        yield step_s


TRUE_RATIOS = {
    "limiter": (costs.limited, 2),
    "limiter with a burst of 9 s": (partial(costs.limited, burst_s=9), 2),
    "limiter with a burst of 0.1 s": (partial(costs.limited, burst_s=0.1), 2),
    "late": (costs.late_cost, 2),
    "late by 10 s": (partial(costs.late_cost, after_s=10), 2),
    "stall": (costs.stalling, 1.5),
    "stall in 7": (partial(costs.stalling, period=7), 1.5),
    "stall in 400": (partial(costs.stalling, period=400), 1.5),
    "stalls by the clock": (stalls_by_the_clock, 1.5),
    "swinging limiter": (swinging, 3),
    "mixed": (costs.mixed_sizes, 17.75 / 14.75),
    "slow at first": (slow_at_first, 2.5),
    "cold after a pause": (cold_after_a_pause, 2),
    "steady": (steady, 1.29),
}


@pytest.mark.parametrize("name", TRUE_RATIOS)
def test_a_known_cost_is_within_five_percent_and_its_interval_holds_the_truth(name):
    cost, truth = TRUE_RATIOS[name]
    losses = [complete(users_run(seed), StepwiseAgent(cost, seed)).cells[1].loss for seed in range(10)]
    assert [1 + loss.pct / 100 for loss in losses] == pytest.approx([truth] * 10, rel=0.05)
    assert sum(loss.low_pct <= 100 * (truth - 1) <= loss.high_pct for loss in losses) >= 9


def test_a_growing_cache_is_compared_at_the_same_steps():
    for seed in range(5):
        summary = complete(users_run(seed), StepwiseAgent(costs.growing_cache, seed))
        native, product = summary.cells
        assert product.times.time_ms - native.times.time_ms == pytest.approx(1, rel=0.02)
        assert "drift" in [caution.kind for caution in summary.cautions]


@pytest.mark.parametrize("cost", [steady, costs.stalling, costs.limited, slow_at_first])
def test_every_scenario_runs_the_same_steps_from_a_start_that_moves(cost):
    agent = StepwiseAgent(cost)
    complete(users_run(), agent)
    native, product = (agent.ran[name][-4:] for name in ("native", "product"))
    assert native == product
    assert len({steps.index(True) for steps in native}) > 2


@pytest.mark.parametrize("first_s", [1e-4, 4e-4])
def test_a_quick_model_that_settles_late_does_not_take_all_those_steps_across_the_link(first_s):
    """With its 20 round trips on every step, each round would take five minutes or more."""

    def changes(has_layer, age_s):
        for number in itertools.count():
            yield (first_s if number < 3 / first_s else 2e-4) + (has_layer and not agent.is_undelayed) * 20 * 0.002

    agent = StepwiseAgent(changes)
    native, product = complete(users_run(has_link=True), agent).cells
    assert (native.times.time_ms, product.times.time_ms) == pytest.approx((0.2, 40.2), rel=0.01)
    native_steps, product_steps = ([(len(steps), steps[-20:]) for steps in agent.ran[name][-4:]] for name in agent.ran)
    assert native_steps == product_steps
    assert agent.now < 250


@pytest.mark.parametrize("time_budget_s", [120, 1200])
def test_a_budget_with_no_room_for_natives_settling_is_kept_and_cannot_pass(time_budget_s):
    def changes(has_layer, age_s):
        return ((4e-4 if number < 10_000 else 2e-4) + has_layer * 0.02 for number in itertools.count())

    agent = StepwiseAgent(changes)
    summary = complete(users_run(time_budget_s=time_budget_s), agent)
    assert agent.now < time_budget_s
    # The product needs 200 s for the steps that native settles in.
    has_room = time_budget_s > 200
    assert summary.cells[0].times.time_ms == pytest.approx(0.2 if has_room else 0.4, rel=0.01)
    assert ("early" in [caution.kind for caution in summary.cautions]) == (not has_room)
    assert has_room or judge(summary, {"product": 1e6}).outcome == "inconclusive"


def test_a_cost_that_starts_by_the_clock_is_waited_for_across_a_link():
    def late(has_layer, age_s):
        while True:
            yield 2e-4 + has_layer * ((age_s() > 8) * 0.002 + (not agent.is_undelayed) * 0.002)

    agent = StepwiseAgent(late)
    assert complete(users_run(has_link=True), agent).cells[1].times.time_ms == pytest.approx(4.2, rel=0.01)


@pytest.mark.parametrize("growth_s", [2e-6, 2e-7])
def test_a_product_that_never_settles_has_no_figure(growth_s):
    def leaks(has_layer, age_s):
        return (0.004 + has_layer * growth_s * number for number in itertools.count())

    summary = complete(users_run(), StepwiseAgent(leaks))
    assert (summary.cells[1].status, summary.cells[1].loss) == ("unsettled", None)
    assert summary.cells[0].status == "ok"
    assert "still changing after 61 s" in summary.cells[1].cause
    assert judge(summary, {"product": 1000}).outcome == "inconclusive"


def test_a_steady_product_keeps_its_short_turns_and_a_switch_is_said_once():
    assert complete(users_run(), StepwiseAgent(steady)).cells[1].method == "interleaved"
    terminal = NoRecorder()
    summary = complete(users_run(), StepwiseAgent(costs.limited), terminal)
    (line,) = (line for line in terminal.said if line.startswith("Timed"))
    assert line.startswith(
        "Timed alone, under sustained load: mine.py:build under Product, as mine.py:build was quicker in its first 3."
    )
    assert [(caution.text, caution.effect) for caution in summary.cautions] == [(line, "note")]


def test_a_product_that_is_three_times_slower_in_every_other_process_loses_100_percent():
    processes = itertools.count()

    def moody(has_layer, age_s):
        return itertools.repeat(0.012 if has_layer and next(processes) % 2 else 0.004)

    run = users_run(time_budget_s=15)
    summary = complete(run, StepwiseAgent(moody, process_spread=0))
    slow = sum(measured.samples[1].turns[0].mean_step_s > 0.008 for measured in run.rounds)
    assert summary.cells[1].loss.pct == pytest.approx(200 * slow / len(run.rounds), abs=1)
    assert len(run.rounds) >= 4 and abs(2 * slow - len(run.rounds)) <= 1


def test_a_server_that_polls_is_kept_away_from_native():
    class Polling(StepwiseAgent):
        def slowdown(self, name):
            return 1.5 if "product" in self._up else 1

        def answer(self, request):
            answer = super().answer(request)
            if isinstance(request, rpc.ReadCpuUse) and "product" in self._up:
                answer.busy_s = answer.own_s = 2 * self.now
            return answer

    native, product = complete(users_run(), Polling(lambda *_: itertools.repeat(0.004))).cells
    assert (native.times.time_ms, product.loss.pct) == pytest.approx((4, 50), rel=0.02)


def test_a_product_that_slows_its_neighbours_without_using_the_cpu_is_found_by_the_times():
    class HoldsTheCard(StepwiseAgent):
        def slowdown(self, name):
            return 1.5 if "product" in self._up else 1

    native, product = complete(users_run(), HoldsTheCard(lambda *_: itertools.repeat(0.004))).cells
    assert (native.times.time_ms, product.loss.pct) == pytest.approx((4, 50), rel=0.02)


def test_a_heavy_and_a_light_model_speak_for_the_suite_unless_they_find_a_limiter():
    def checked(cost):
        run = suite_run(GROUPS["suite"])
        summary = complete(run, StepwiseAgent(cost))
        assert {round(cell.loss.pct, -1) for cell in summary.cells if cell.loss} == {30 if cost is steady else 100}
        return [check.workload for check in run.rounds[0].checks if check.scenario == "product"]

    assert checked(steady) == ["BERT_pytorch", "hf_Bert"]
    assert sorted(checked(costs.limited)) == sorted(GROUPS["suite"])


def test_native_is_not_timed_in_a_quick_spell_that_the_product_has_settled_past():
    def quicker_at_first(has_layer, age_s):
        while True:
            yield 0.0015 if age_s() < 1.5 else 0.002

    run = empty_run(models=["hf_Bert"], time_budget_s=None, mode=Mode(exclusive=True), is_steady=False)
    assert complete(run, StepwiseAgent(quicker_at_first)).cells[1].loss.pct == pytest.approx(0, abs=1)


def test_a_budget_with_no_room_for_the_check_says_so_and_what_would_do():
    summary = complete(users_run(time_budget_s=30), StepwiseAgent(costs.limited))
    assert summary.has_intervals and summary.cells[1].loss.pct < 50
    assert ("unchecked", "inconclusive") in [(caution.kind, caution.effect) for caution in summary.cautions]
    assert judge(summary, {"product": 1000}).outcome == "inconclusive"

    enough_s = summary.sources[0].enough_budget_s
    assert f"about {enough_s}s" in budget_advice(summary)
    again = complete(users_run(time_budget_s=enough_s), StepwiseAgent(steady))
    assert judge(again, {"product": 1000}).outcome == "pass"


def test_with_no_budget_a_run_goes_on_until_every_cell_has_an_interval_and_says_how_long():
    terminal, agent = NoRecorder(), StepwiseAgent(costs.late_cost)

    def say(line):
        terminal.said.append((agent.now, line))

    terminal.say = say
    summary = complete(users_run(), agent, terminal)
    assert (summary.rounds, summary.has_intervals, agent.now > 150) == (5, True, True)
    at_s, line = next(each for each in terminal.said if each[1].startswith("Every cell"))
    assert at_s < agent.now / 2
    assert at_s + int(line.split(" s;")[0].split()[-1]) == pytest.approx(agent.now, rel=0.15)


def test_intervals_cover_on_a_host_that_wanders():
    class Wandering(StepwiseAgent):
        def slowdown(self, name):
            return math.exp(sum(0.06 * math.sin(self.now / period + phase) for period, phase in self.waves))

    covered = 0
    for seed in range(40):
        agent, draw = Wandering(steady, seed, process_spread=0.02, step_spread=0.1), random.Random(seed)
        agent.waves = [(period * draw.uniform(0.7, 1.4), draw.uniform(0, 7)) for period in (0.03, 0.2, 1, 4, 15)]
        loss = complete(users_run(seed), agent).cells[1].loss
        covered += loss.low_pct <= 29 <= loss.high_pct
    assert covered >= 0.93 * 40


def test_a_model_that_fails_its_check_hands_it_to_the_next_and_keeps_its_native_time():
    class NoHalfPrecision(StepwiseAgent):
        def answer(self, request):
            is_refused = isinstance(request, rpc.Load) and (request.scenario, request.workload) == (
                "product",
                "hf_Bert",
            )
            return Fault("failed", "no kernel") if is_refused else super().answer(request)

    run = suite_run(["BERT_pytorch", "hf_clip", "llama", "hf_Bert"])
    summary = complete(run, NoHalfPrecision(steady))
    assert [check.workload for check in run.rounds[0].checks if check.scenario == "product"][-2:] == [
        "hf_Bert",
        "llama",
    ]
    assert [cell.status for cell in summary.cells] == [*["ok"] * 7, "failed"]
    assert summary.cautions == []
