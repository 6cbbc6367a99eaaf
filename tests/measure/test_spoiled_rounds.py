"""Rounds that something else has spoiled, on a simulated machine. tests/end_to_end has real pauses and real load."""

import itertools

import pytest
from msgspec.structs import replace

from harness.analysis.gate import judge
from harness.rpc import requests as rpc
from tests.support.known_costs import late_cost
from tests.support.simulation import complete
from tests.support.stepwise import StepwiseAgent, users_run


def steady(has_layer, age_s):
    return itertools.repeat(0.004 * (1.29 if has_layer else 1))


class WrongLink(StepwiseAgent):
    rounds, from_the_start = (2, 4), True

    def added_rtt_s(self, request):
        return 0.02 if self.round in self.rounds and (self.from_the_start or not request.calibrates) else 0.002

    def slowdown(self, name):
        return 4 if name == "product" and self.round in self.rounds else 1


class LinkThatGoesWrong(WrongLink):
    from_the_start = False


@pytest.mark.parametrize("is_opening", [True, False])
def test_a_probe_that_noise_has_upset_is_made_again_and_costs_no_round(is_opening):
    class WrongAtFirst(StepwiseAgent):
        def added_rtt_s(self, request):
            is_first = not isinstance(self.requests[-2], rpc.ProbeLink)
            return 0.003 if is_first and request.calibrates == is_opening else 0.002

    summary = complete(users_run(has_link=True), WrongAtFirst(steady))
    assert (summary.rounds, summary.cells[1].status, summary.cautions) == (5, "ok", [])


class Paused(StepwiseAgent):
    rounds, is_seen = (2, 4), True

    def answer(self, request):
        turn = super().answer(request)
        if isinstance(request, rpc.TakeTurn) and request.scenario == "product" and self.round in self.rounds:
            turn.step_ns[0] += 10**8
            turn.paused_s = 0.1 * self.is_seen
        return turn


class Busy(StepwiseAgent):
    rounds = (2, 4)

    def slowdown(self, name):
        return 2 if name == "native" and self.round in self.rounds else 1

    def answer(self, request):
        answer = super().answer(request)
        if isinstance(request, rpc.ReadCpuUse) and self.round in self.rounds:
            answer.busy_s = 1.5 * self.now
        return answer


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (WrongLink, "the link added 20.00 ms of RTT, not 2 ms"),
        (LinkThatGoesWrong, "the link added 20.00 ms"),
        (Paused, "paused for"),
        (Busy, "other programs used 1.5 of 2 cores"),
    ],
)
def test_a_spoiled_round_is_named_and_measured_again(agent, cause):
    summary = complete(users_run(has_link=True), agent(steady))
    cell, (note,) = summary.cells[1], summary.cautions
    assert (cell.status, cell.times.rounds, summary.rounds) == ("ok", 5, 7)
    assert (cell.loss.pct, cell.added_rtt_ms) == (pytest.approx(29, abs=1), pytest.approx(2))
    assert cause in note.text and "round 2 of" in note.text and "round 4 of" in note.text
    assert judge(summary, {"product": 40}).outcome == "pass"


def test_a_short_burst_is_seen_after_a_long_settling():
    class Burst(StepwiseAgent):
        """Another program takes a core during native's timed turns of one round."""

        busy_s = 0.0

        def answer(self, request):
            answer = super().answer(request)
            if isinstance(request, rpc.TakeTurn) and self.round == 3 and request.scenario == "native":
                self.busy_s += sum(answer.step_ns) / 1e9
                answer.step_ns[:] = [2 * each for each in answer.step_ns]
            return replace(answer, busy_s=self.busy_s) if isinstance(answer, rpc.CpuUse) else answer

    summary = complete(users_run(), Burst(late_cost))
    assert summary.cells[1].loss.pct == pytest.approx(100, abs=2)
    assert any("round 3 of" in caution.text for caution in summary.cautions)


def test_the_same_stall_with_no_sign_of_a_pause_is_the_products_own():
    agent = Paused(steady)
    agent.is_seen = False
    summary = complete(users_run(time_budget_s=20), agent)
    assert summary.cells[1].times.rounds == summary.rounds
    assert summary.cells[1].loss.pct > 100


@pytest.mark.parametrize("agent", [Paused, Busy])
def test_a_machine_that_spoils_every_round_gives_a_figure_that_cannot_pass(agent):
    always = agent(steady)
    always.rounds = range(100)
    summary = complete(users_run(), always)
    assert "spoiled" in [caution.kind for caution in summary.cautions]
    assert judge(summary, {"product": 1e6}).outcome == "inconclusive"


def test_a_link_that_is_never_right_is_off_target():
    always = WrongLink(steady)
    always.rounds = range(100)
    assert complete(users_run(has_link=True), always).cells[1].status == "off-target"


def test_a_scenario_too_slow_for_natives_steps_is_measured_again_with_fewer():
    def far(has_layer, age_s):
        return itertools.repeat(0.5 if has_layer else 0.001)

    run = users_run(time_budget_s=45)
    run.header.plan = replace(
        run.header.plan, scenarios=tuple(replace(each, runs_alone=True) for each in run.header.plan.scenarios)
    )
    agent = StepwiseAgent(far)
    summary = complete(run, agent)
    assert summary.cells[1].loss.pct == pytest.approx(49_900, rel=0.02)
    assert agent.ran["native"][-1] == agent.ran["product"][-1] and agent.now < 60
