"""Runs with known losses, written straight into the run format. No process runs and no clock is read."""

import math
import random
from contextlib import closing

from harness.plan.model import Layer, Link, Mode, Plan, Proof, Scenario, Workload
from harness.plan.options import Options
from harness.results import records
from harness.results.store import RunWriter

CARD = records.Card("NVIDIA H200", "GPU-1", 132, 140 << 30)
OUTPUTS = [records.Fingerprint((2,), "float32", 0, 0, 1.0, (0.5,) * 17)]
UPSTREAMS = {"ngpu": "NGPU Mode", "local": "Local", "same-az": "Same AZ", "cross-az": "Cross AZ"}


def scenario(name, product="acme", rtt_ms=None, swept=False):
    layer = Layer(
        product, product, "remote", Mode(), {}, Proof(libraries=("libacme.so",)), has_port=False, is_steady=True
    )
    label = UPSTREAMS.get(name, name)
    return Scenario(name, label, label, layer, None if rtt_ms is None else Link(rtt_ms / 1e3), swept)


def make_run(
    losses,
    *,
    scenarios=None,
    native_ms=5.0,
    spread=0.002,
    rounds=6,
    turns=1,
    steps=4,
    seed=0,
    gpu=True,
    size="full",
    dtype="fp16",
    torch="2.11.0",
    finished=True,
    max_loss=None,
):
    """`losses` is {model: {scenario: percent, or a Fault}}. Half of a process's variance is common to its models."""
    draw = random.Random(seed)
    names = {name: None for row in losses.values() for name in row}
    scenarios = (Scenario("native", "Native", "Native"), *(scenarios or map(scenario, names)))
    device = "cuda:0" if gpu else "cpu"
    workloads = tuple(Workload(name, dtype) for name in losses)
    plan = Plan(scenarios, workloads, device, size, "inference_mode", None, 0.02, 300.0, 600.0, seed, max_loss)
    machine = records.Machine("Xeon", 8, 1 << 30, "Linux", {"torch": torch}, gpu, CARD if gpu else None)
    started, last = f"2027-01-02T00:00:{seed % 60:02}+00:00", rounds if finished else None
    header = records.Header(records.FORMAT_VERSION, started, "harness compare", Options(), plan, machine, last)

    def sample(model, own, luck):
        loss = losses[model].get(own.name, 0)
        if isinstance(loss, records.Fault):
            return records.CellSample(model, own.name, "interleaved", fault=loss)
        step_ns = 1e6 * native_ms * (1 + loss / 100) * math.exp(spread * (luck + draw.gauss(0, 1)) / 2)
        step_times = [round(step_ns * (1.02 if index % 2 else 0.98)) for index in range(steps)]
        return records.CellSample(
            model,
            own.name,
            "interleaved",
            loaded=records.Loaded(0.4, 0.1, step_ns / 1e9, [OUTPUTS] * 3, device, [device], ["float32"]),
            turns=[records.Turn([records.Figure(step_times)], throttle_reasons=[])] * turns,
            causal_test=records.CausalTest(0.03, 0.036) if own.link else None,
            telemetry=records.Telemetry(1980, utilisation_pct=80.0, throttle_reasons=[]) if gpu else None,
            evidence=records.Evidence(OUTPUTS, ["libacme.so"] if own.layer else []),
        )

    def one_round(number):
        lucks = {each.name: draw.gauss(0, 1) for each in scenarios}
        linked = [each for each in scenarios if each.link]
        return records.Round(
            number,
            elapsed_s=30.0 * number,
            idle_card=records.IdleCard(0, 0, 0.0),
            links={each.name: records.LinkFacts("tun", 1e10) for each in linked},
            probes={each.name: records.RttProbe(each.link.rtt_s + 5e-5, 5e-5, 100) for each in linked},
            startups={each.name: {1: records.Startup(8.0)} for each in scenarios},
            samples=[sample(model, each, lucks[each.name]) for model in losses for each in scenarios],
        )

    return records.Run(header, [one_round(number) for number in range(1, rounds + 1)])


def make_sweep(round_trips, rtts_ms=(0, 1, 2, 5, 10), **options):
    """`round_trips` is by model."""
    swept = [scenario(f"rtt-{rtt}ms", rtt_ms=rtt, swept=True) for rtt in rtts_ms]
    losses = {
        model: {each.name: 100 * trips * 1e3 * each.link.rtt_s / 5.0 for each in swept}
        for model, trips in round_trips.items()
    }
    return make_run(losses, scenarios=swept, max_loss=0.1, **options)


def save(run, folder):
    with closing(RunWriter.create(folder, run.header)) as writer:
        for measured in run.rounds:
            writer.save_round(measured)
    return folder
