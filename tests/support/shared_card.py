"""A simulated card with tenants, for the real schedule and analysis of `share`."""

import random

from msgspec.structs import replace

from harness.analysis.summary import summarise
from harness.measure.pool import Stopwatch
from harness.measure.tenant_schedule import TenantSchedule
from harness.plan.model import Mode, Proof, Tenant
from harness.results import records
from harness.rpc import requests as rpc
from tests.support.made_runs import CARD, OUTPUTS
from tests.support.simulation import MODELS, NoRecorder, SimulatedAgent, empty_run

# Of 4 and 11 ms. Only the second keeps the card busy.
LIGHT, HEAVY = "model6", "model1"


class SharedCard(SimulatedAgent):
    """Natively, busy tenants take turns. Under the product each step also costs a tenth more."""

    def __init__(self, seed=0, spread=0.002):
        self.now, self.requests, self._random, self._spread = 0.0, [], random.Random(seed), spread
        self.up, self.busy_since, self._models, self._luck = set(), {}, {}, {}

    def slowdown(self, worker, busy_s):
        return len(self.busy_since) * (1 if worker.scenario == "native" else 1.1)

    def answer(self, request):
        worker = getattr(request, "worker", None)
        match request:
            case rpc.StartWorker():
                self.now += 1
                self.up.add(worker)
                self._luck[worker] = self._random.lognormvariate(0, self._spread)
                return records.Startup(1.0, card=CARD, cores=16)
            case rpc.StopWorker():
                self.up.remove(worker)
            case rpc.Stop():
                self.up = {each for each in self.up if each.scenario != request.scenario}
                self.busy_since = {each: since for each, since in self.busy_since.items() if each in self.up}
            case rpc.Load():
                self._models[worker] = request.workload
                return records.Loaded(0.5, 0.1, MODELS[request.workload], [OUTPUTS] * 3, "cuda:0", ["cuda:0"], [])
            case rpc.KeepBusy():
                self.busy_since[worker] = self.now
            case rpc.Rest():
                del self.busy_since[worker]
            case rpc.TakeTurn():
                self._run(worker, request.warm_up_steps, request.warm_up_s)
                steps = self._run(worker, request.steps, request.seconds)
                return records.Turn([records.Figure(steps)], throttle_reasons=[])
            case rpc.WatchCard():
                (model,) = (self._models[each] for each in self.up)
                return records.Telemetry(utilisation_pct=99 if model == HEAVY else 40), None
            case rpc.GiveEvidence():
                return records.Evidence(OUTPUTS, [] if worker.scenario == "native" else ["liblayer.so"])
            case rpc.ReadCpuUse():
                return rpc.CpuUse(self.now, 0.0, 0.0, 16)
            case rpc.ReadIdleCard():
                return records.IdleCard(0, 0, 0.0)
            case rpc.ReadLog():
                return ""
        return None

    def _run(self, worker, count, seconds):
        durations, deadline = [], self.now + seconds
        while len(durations) < count or self.now < deadline:
            slowdown = self.slowdown(worker, self.now - self.busy_since.get(worker, self.now)) or 1
            step_s = MODELS[self._models[worker]] * self._luck[worker] * slowdown
            durations.append(round(1e9 * step_s * self._random.lognormvariate(0, 0.02)))
            self.now += durations[-1] / 1e9
        return durations


def tenants_run(models=(LIGHT, HEAVY), shares=None, seed=0, time_budget_s=None, exclusive=False):
    run = empty_run(seed, dict.fromkeys(models), time_budget_s, mode=Mode(exclusive=exclusive), is_steady=False)
    native, product = run.header.plan.scenarios
    layer = replace(product.layer, proof=Proof(libraries=("liblayer.so",)))
    run.header.machine.card = CARD
    run.header.plan = replace(
        run.header.plan,
        scenarios=(native, replace(product, layer=layer)),
        device="cuda:0",
        tenants=tuple(map(Tenant, models, shares or [None] * len(models))),
        least_half_width=0.01,
    )
    return run


def share(run, agent):
    stopwatch = Stopwatch(lambda: agent.now, run.rounds[-1].elapsed_s if run.rounds else 0.0)
    TenantSchedule(run, agent, NoRecorder(), stopwatch, NoRecorder()).complete()
    run.header.finished_rounds = len(run.rounds)
    return summarise(run)
