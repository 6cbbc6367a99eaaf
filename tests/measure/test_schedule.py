import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from harness.measure.method import balanced_order
from harness.measure.methods.interleaved import short_turn
from harness.plan.model import Mode
from harness.results.records import Card, Fault
from harness.rpc import requests as rpc
from tests.support.simulation import MODELS, TRUE_RATIOS, Noise, SimulatedAgent, complete, empty_run


def rounds_of(summary):
    return {cell.workload: cell.times.rounds for cell in summary.cells if cell.times}


@given(st.integers(1, 8), st.integers())
def test_every_scenario_has_the_same_mean_place_in_the_order(count, seed):
    order = balanced_order(list(range(count)), random.Random(seed))
    places = {statistics.mean(at for at, name in enumerate(order) if name == own) for own in range(count)}
    assert (len(order), len(places)) == (2 * count, 1)


@pytest.mark.parametrize("budget_s", [120, 300, 900])
def test_a_noisy_run_uses_its_budget_and_no_more(budget_s):
    agent = SimulatedAgent(Noise(spread=0.2), 0)
    summary = complete(empty_run(time_budget_s=budget_s), agent)
    assert 0.85 * budget_s < agent.now <= budget_s
    assert min(rounds_of(summary).values()) >= 5
    assert all(cell.short_of_target for cell in summary.cells if cell.loss)


def test_a_quiet_run_stops_at_five_rounds():
    summary = complete(empty_run(), SimulatedAgent(Noise(spread=0.001), 0))
    assert summary.rounds == 5
    assert not any(cell.short_of_target for cell in summary.cells)


def test_every_cell_gets_one_round_regardless():
    assert list(rounds_of(complete(empty_run(time_budget_s=1), SimulatedAgent(Noise(), 0))).values()) == [1] * 11


def test_a_first_round_of_many_cells_is_kept_short(monkeypatch):
    names = [f"many{index}" for index in range(100)]
    for name in names:
        monkeypatch.setitem(MODELS, name, 0.001)
        monkeypatch.setitem(TRUE_RATIOS, name, 1)
    few, many = (
        complete(empty_run(models=own, time_budget_s=1), SimulatedAgent(Noise(), 0)) for own in (names[:5], names)
    )
    assert many.cells[0].times.steps < few.cells[0].times.steps / 2


def test_time_goes_to_the_widest_row():
    class OneNoisyModel(SimulatedAgent):
        def answer(self, request):
            if isinstance(request, rpc.Load):
                self._noise.spread = 0.2 if request.workload == "model3" else 0.001
            return super().answer(request)

    rounds = rounds_of(complete(empty_run(), OneNoisyModel(Noise(), 0)))
    assert rounds.pop("model3") > 10
    assert set(rounds.values()) == {5}


def test_turns_go_to_the_row_whose_turns_are_noisy():
    class OneUnsteadyModel(SimulatedAgent):
        def answer(self, request):
            if isinstance(request, rpc.Load):
                self._noise.turn_spread = 0.2 if request.workload == "model4" else 0.001
            return super().answer(request)

    run = empty_run(models=["model4", "model7"])
    complete(run, OneUnsteadyModel(Noise(), 0))
    turns = {sample.workload: len(sample.turns) for sample in run.rounds[2].samples}
    assert turns["model4"] > 10 * turns["model7"]


def test_a_fault_in_one_scenarios_turn_costs_the_other_none_of_its_own():
    class FailsInATurn(SimulatedAgent):
        def answer(self, request):
            is_turn = isinstance(request, rpc.TakeTurn) and request.scenario == "product"
            return Fault("failed", "crashed") if is_turn else super().answer(request)

    run = empty_run(models=["model4"], time_budget_s=1)
    assert [cell.status for cell in complete(run, FailsInATurn(Noise(), 0)).cells] == ["ok", "failed"]
    assert len(run.rounds[0].samples[0].turns) % 2 == 0


@pytest.mark.parametrize("period", [2, 10, 16, 100])
def test_a_stall_every_so_many_steps_is_timed_as_often_as_it_comes(period):
    generator, taken, timed = random.Random(period), 0, []
    for _ in range(30_000):
        steps, warm_up = short_turn([0.001, 0.001], generator)
        taken += warm_up + steps
        timed += range(taken - steps, taken)
    assert statistics.fmean(number % period == 0 for number in timed) == pytest.approx(1 / period, rel=0.15)


def test_short_turns_time_no_step_whose_caches_are_still_cold():
    run = empty_run(time_budget_s=10)
    complete(run, SimulatedAgent(Noise(), 0))
    turns = [turn for sample in run.rounds[-1].samples for turn in sample.turns if turn.mean_step_s < 0.012]
    assert min(turn.untimed_steps for turn in turns) == 2


def test_a_noisy_host_does_not_raise_the_loss_of_a_slow_scenario(monkeypatch):
    monkeypatch.setitem(TRUE_RATIOS, "model2", 6)
    runs = (complete(empty_run(seed, ["model2"]), SimulatedAgent(Noise(turn_spread=0.3), seed)) for seed in range(8))
    assert statistics.fmean(summary.cells[1].loss.pct for summary in runs) == pytest.approx(500, abs=8)


def test_a_hang_does_not_use_up_the_other_cells_time():
    class Hangs(SimulatedAgent):
        def answer(self, request):
            if isinstance(request, rpc.Load) and (request.scenario, request.workload) == (
                "product",
                "model1",
            ):
                self.now += 600
                return Fault("timeout", "hung")
            return super().answer(request)

    summary = complete(empty_run(), Hangs(Noise(), 0))
    assert [cell.status for cell in summary.cells].count("timeout") == 1
    assert sum(cell.loss is not None and cell.loss.low_pct is not None for cell in summary.cells) == 10


def test_an_exclusive_product_is_never_up_beside_another_and_alternates_with_native():
    agent = SimulatedAgent(Noise(), 0)
    complete(empty_run(models=["model0"], mode=Mode(exclusive=True)), agent)
    events = [(type(each), each.scenario) for each in agent.requests if type(each) in (rpc.StartWorker, rpc.Stop)]
    order = ["native", "product", "product", "native"]
    assert events[:8] == [(kind, scenario) for scenario in order for kind in (rpc.StartWorker, rpc.Stop)]


def test_after_interruptions_a_rows_times_still_divide_to_give_its_loss():
    class Interrupted(SimulatedAgent):
        def answer(self, request):
            if isinstance(request, rpc.StartWorker) and any(isinstance(each, rpc.Stop) for each in self.requests):
                raise KeyboardInterrupt
            return super().answer(request)

    run = empty_run(models=["model5"], mode=Mode(exclusive=True), time_budget_s=1)
    for seed in (1, 2):
        with pytest.raises(KeyboardInterrupt):
            complete(run, Interrupted(Noise(spread=0.3), seed))
    assert [[sample.scenario for sample in measured.samples] for measured in run.rounds] == [["native"], ["product"]]
    native, product = complete(run, SimulatedAgent(Noise(spread=0.3), 3)).cells
    assert product.loss.pct == pytest.approx(100 * (product.times.time_ms / native.times.time_ms - 1))


@pytest.mark.parametrize(
    ("budget_s", "watched"), [(60, {"native"}), (120, {"native", "product"}), (None, {"native", "product"})]
)
def test_telemetry_takes_a_tenth_of_a_budget_or_is_only_natives(budget_s, watched):
    run, agent = empty_run(time_budget_s=budget_s), SimulatedAgent(Noise(), 0)
    run.header.machine = replace(run.header.machine, card=Card("card", "1234", 10, 1 << 30))
    complete(run, agent)
    asked = [each.scenario for each in agent.requests if isinstance(each, rpc.WatchCard)]
    assert sorted(asked) == sorted([*watched] * len(MODELS))
