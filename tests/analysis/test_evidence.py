"""What the summary makes of evidence that only a GPU can give. The records are made up."""

import pytest
from msgspec.structs import replace

from harness.analysis.summary import summarise
from harness.plan.model import Proof
from harness.results.records import Card, DriverView, IdleCard
from tests.support.simulation import Noise, SimulatedAgent, complete, empty_run

CARD = Card("H200", "aaaa", 132, 140 << 30)


def gpu_run(**settings):
    run = empty_run(models=["model0", "model5"], **settings)
    complete(run, SimulatedAgent(Noise(spread=0.005), 0))
    run.header.plan = replace(run.header.plan, device="cuda:0")
    for measured in run.rounds:
        measured.idle_card = IdleCard(0, 3 << 20, 0)
        for startups in measured.startups.values():
            startups[1].card = CARD
    for turn in (turn for sample in samples(run) for turn in sample.turns):
        turn.throttle_reasons = []
    return run


def samples(run, scenario=None):
    return [sample for measured in run.rounds for sample in measured.samples if scenario in (None, sample.scenario)]


def warnings(run):
    return " ".join(caution.text for caution in summarise(run).cautions if caution.kind != "unproven")


def slow_down(run, scenario, factor):
    for turn in (turn for sample in samples(run, scenario) for turn in sample.turns):
        turn.step_ns[:] = [round(step * factor) for step in turn.step_ns]


def test_a_clean_run_has_no_warning():
    assert warnings(gpu_run()) == warnings(gpu_run(control=True)) == ""


@pytest.mark.parametrize(
    ("idle", "text"),
    [
        (IdleCard(1, 3 << 20, 0), "1 other process"),
        # From a container, another tenant's process is not listed.
        (IdleCard(0, 900 << 20, 0), "900 MiB in use"),
        (IdleCard(0, None, 60), "60% load"),
        (IdleCard(), "other users of it are unknown"),
        (None, "other users of it are unknown"),
    ],
)
def test_neighbours(idle, text):
    run = gpu_run()
    for measured in run.rounds:
        measured.idle_card = idle
    assert text in warnings(run)


def test_throttling():
    run = gpu_run()
    samples(run)[0].turns[0].throttle_reasons = ["power cap"]
    assert "throttled (power cap) in 1 of" in warnings(run)


@pytest.mark.parametrize(
    ("card", "text"), [(replace(CARD, uuid="bbbb"), "another card"), (replace(CARD, multiprocessors=66), "66 SMs")]
)
def test_another_card_or_a_quota(card, text):
    run = gpu_run()
    for measured in run.rounds:
        measured.startups["product"][1].card = card
    assert text in warnings(run)


def test_a_product_that_beats_native_and_a_control_that_differs():
    product, control = gpu_run(), gpu_run(control=True)
    slow_down(product, "product", 0.9)
    slow_down(control, "control", 1.1)
    assert "faster than native in model0." in warnings(product)
    assert "differs from native in" in warnings(control)


@pytest.mark.parametrize(
    ("proof", "layered"),
    [
        (Proof(cuda_attributes={133: 1}), DriverView("H200", 140 << 30, {133: 1})),
        (Proof(memory="16g"), DriverView("H200", 16 << 30, {133: 0})),
        (Proof(device_name="*MIG*"), DriverView("H200 MIG 1g.18gb", 16 << 30, {133: 0})),
    ],
)
def test_the_driver_must_show_the_layer_in_the_product_and_not_in_native(proof, layered):
    bare = DriverView("H200", 140 << 30, {133: 0})

    def statuses(native_view, product_view):
        run = gpu_run()
        native, product = run.header.plan.scenarios
        product = replace(product, layer=replace(product.layer, proof=proof))
        run.header.plan = replace(run.header.plan, scenarios=(native, product))
        for sample in samples(run):
            sample.evidence = replace(
                sample.evidence, driver=native_view if sample.scenario == "native" else product_view
            )
        return [cell.status for cell in summarise(run).cells[:2]]

    assert statuses(bare, layered) == ["ok", "ok"]
    assert statuses(bare, bare) == statuses(bare, None) == ["ok", "bypassed"]
    assert statuses(layered, layered) == ["bypassed", "failed"]
