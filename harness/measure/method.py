"""What every method is, and what those that time a model's steps have in common."""

import math
import random
from abc import ABC, abstractmethod
from statistics import fmean, median
from typing import Any

from harness.measure.budget import WATCH_S
from harness.measure.sampler import RowSampler
from harness.plan.model import NATIVE
from harness.results.records import CausalTest, Fault, WorkerId
from harness.rpc import requests as rpc

NATIVE_WORKER = WorkerId(NATIVE)

_HELD_STEPS, _MIN_HELD_S = 4, 0.03
# So that caches and clocks are as the link's own pace leaves them.
_LEAST_DELAYED_S = 1.0


class Method(ABC):
    @abstractmethod
    def measure(self, row: RowSampler) -> None:
        """Gives each sample its turns and evidence, or a fault. The workers are up."""


class StepMethod(Method):
    """Load, settle, take turns, prove, unload."""

    def settle(self, row: RowSampler) -> None:
        """Untimed steps that come before all the turns."""

    @abstractmethod
    def take_turns(self, row: RowSampler) -> None: ...

    def measure(self, row: RowSampler) -> None:
        load(row)
        self.settle(row)
        with row.noting_host_load():
            self.take_turns(row)
        # Before any step that only some scenarios take, so that all give the output of the same one.
        gather_evidence(row)
        prove_waiting(row, row.alive() if row.task.is_new else row.untested())
        if row.task.is_new:
            with row.once_only():
                watch_card(row)
                repeat_native(row)
        row.ask_all(map(rpc.Unload, row.samples))


def balanced_order(workers: list[WorkerId], generator: random.Random) -> list[WorkerId]:
    """A shuffle and then its reverse, so that a steady drift weighs on every scenario alike."""
    order = generator.sample(workers, len(workers))
    return [*order, *reversed(order)]


def turns_up_to_start(row: RowSampler, worker: WorkerId, steps: int, seconds: float = 0.0) -> list[rpc.TakeTurn]:
    """Untimed. What native runs in seconds could take hours across a link, so only the last steps have its delay."""
    scenario, undelayed = row.scenarios[worker], 0
    if rtt_s := scenario.removable_rtt_s:
        # A step takes at least one RTT, so these outlast whatever the product does only at first.
        delayed = max(row.task.settling_s(scenario) / rtt_s, _LEAST_DELAYED_S / row.step_s(worker))
        undelayed = max(steps - math.ceil(delayed), 0)
    last = rpc.TakeTurn(worker, warm_up_steps=steps - undelayed, warm_up_s=seconds)
    # A turn has one step more than its warm-up.
    return [rpc.TakeTurn(worker, warm_up_steps=undelayed - 1, undelayed=True), last] if undelayed else [last]


def prove_waiting(row: RowSampler, workers: list[WorkerId]) -> None:
    tests: dict[WorkerId, CausalTest | None] = {}
    for worker in (worker for worker in row.alive(workers) if row.scenarios[worker].proof.waits_for_server):
        if (owner := row.pool.owner_of(worker)) not in tests:
            held_s = max(_HELD_STEPS * median(row.samples[worker].step_ns) / 1e9, _MIN_HELD_S)
            row.pool.tested.add(owner)
            with row.once_only():
                tests[owner] = row.ask(rpc.TestCause(worker, held_s))
        row.samples[worker].causal_test = tests[owner]


def gather_evidence(row: RowSampler) -> None:
    for worker, evidence in row.ask_all(map(rpc.GiveEvidence, row.samples)):
        row.samples[worker].evidence = evidence


def load(row: RowSampler) -> None:
    waiting = {worker: sample.workload for worker, sample in row.samples.items() if not sample.loaded}
    for worker, loaded in row.ask_all(rpc.Load(*each, _may_load_undelayed(row, each[0])) for each in waiting.items()):
        row.samples[worker].loaded = loaded
        # Turns are planned by this. Only a shared worker can lack an earlier time, and its steps are all alike.
        if loaded.undelayed and (timed := row.timed_earlier(worker) or row.ask(rpc.TakeTurn(worker))):
            loaded.step_s = fmean(timed.step_ns) / 1e9


def _may_load_undelayed(row: RowSampler, worker: WorkerId) -> bool:
    """A load is hundreds of round trips, and one measurement of its time is enough."""
    return bool(row.scenarios[worker].removable_rtt_s and row.timed_earlier(worker))


def watch_card(row: RowSampler) -> None:
    header = row.task.history.run.header
    # With a server host, the steps and the card are on two machines, which begin less exactly together.
    margin_s = 0.25 if header.options.server_host else 0.015
    workers = row.alive(None if row.task.watches_all else [NATIVE_WORKER])
    for worker in (each for each in workers if header.machine.card and not row.scenarios[each].swept):
        steps = rpc.TakeTurn(worker, seconds=WATCH_S + 2 * margin_s, is_check=True)
        requests: list[Any] = [steps, rpc.WatchCard(worker.scenario, margin_s, WATCH_S)]
        turn, watched = row.pool.ask_all(requests)
        if isinstance(turn, Fault):
            row.drop(worker, turn)
        elif isinstance(watched, tuple):
            telemetry, watts = watched
            telemetry.sustained_step_ms = 1e3 * turn.mean_step_s
            telemetry.energy_per_step_j = watts and watts * turn.mean_step_s
            row.samples[worker].telemetry = telemetry


def repeat_native(row: RowSampler) -> None:
    """Shows how far native's outputs differ by themselves: at first and, if its steps differ, after as many again."""
    for worker in (each for each in row.alive() if each.scenario == NATIVE):
        sample = row.samples[worker]
        row.ask(rpc.Unload(worker))
        if not (again := row.ask(rpc.Load(worker, row.task.workload.name))):
            return
        sample.repeated_outputs = again.outputs
        assert sample.evidence
        if not row.task.workload.repeats_one_step and sample.evidence.outputs != again.outputs[0]:
            row.ask(rpc.TakeTurn(worker, steps=sample.evidence.after_steps or 1, is_check=True))
            sample.later_outputs = [evidence.outputs for _, evidence in row.ask_all([rpc.GiveEvidence(worker)])]
