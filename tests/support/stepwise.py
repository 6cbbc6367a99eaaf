"""A simulated machine that runs a user's workload step by step, so that a step may depend on its number or time."""

import random

from msgspec.structs import replace

from harness.plan.model import Link, UserFunction, Workload
from harness.results.records import Evidence, Figure, LinkFacts, Loaded, RttProbe, Startup, Turn
from harness.rpc import requests as rpc
from tests.support.simulation import SimulatedAgent, empty_run

STARTUP_S = 2.0


class StepwiseAgent(SimulatedAgent):
    """`cost(has_layer, age_s)` gives one process's step times."""

    def __init__(self, cost, seed=0, process_spread=0.002, step_spread=0.01):
        self.now, self.requests, self.round, self.is_undelayed = 0.0, [], 0, False
        # By scenario. Of each process: the numbers of the steps that it ran, and of those that were timed.
        self.ran = {}
        self._cost, self._spreads, self._random = cost, (process_spread, step_spread), random.Random(seed)
        self._up, self._born, self._steps = set(), {}, {}

    def answer(self, request):
        name = getattr(request, "scenario", None)
        match request:
            case rpc.BeginRound():
                self.round += 1
            case rpc.OpenLink():
                return LinkFacts("tun", 1e10)
            case rpc.ProbeLink():
                return RttProbe(self.added_rtt_s(request) + 5e-5, 5e-5, 100)
            case rpc.StartWorker():
                self.now += STARTUP_S
                self._up.add(name)
                self._born[name] = self.now
                return Startup(STARTUP_S)
            case rpc.Stop():
                self._up.discard(name)
            case rpc.Load():
                self.is_undelayed = False
                luck, born = self._random.lognormvariate(0, self._spreads[0]), self._born[name]
                self._steps[name] = (luck * each for each in self._cost(name != "native", lambda: self.now - born))
                self.ran.setdefault(name, []).append([])
                return Loaded(0.1, 0.1, min(self._run(name, 4, 0)) / 1e9, [[]] * 3, "cpu", ["cpu"], [])
            case rpc.TakeTurn():
                self.is_undelayed = request.undelayed
                untimed = self._run(name, request.warm_up_steps, request.warm_up_s)
                return Turn([Figure(self._run(name, request.steps, request.seconds, is_timed=True))], len(untimed))
            case rpc.GiveEvidence():
                return Evidence([], [], after_steps=len(self.ran[name][-1]) - 4)
            case rpc.ReadCpuUse():
                self.now += request.after_s
                return rpc.CpuUse(self.now, 0.0, 0.0, 2)
            case rpc.ReadLog():
                return ""
        return None

    def added_rtt_s(self, request):
        return 0.002

    def slowdown(self, name):
        return 1.0

    def _run(self, name, count, seconds, is_timed=False):
        durations, deadline = [], self.now + seconds
        while len(durations) < count or self.now < deadline:
            step_s = next(self._steps[name]) * self.slowdown(name) * self._random.lognormvariate(0, self._spreads[1])
            self.now += step_s
            durations.append(round(step_s * 1e9))
        self.ran[name][-1] += [is_timed] * len(durations)
        return durations


def users_run(seed=0, time_budget_s=None, has_link=False):
    """With default settings."""
    run = empty_run(seed, time_budget_s=time_budget_s, is_steady=False)
    native, product = run.header.plan.scenarios
    if has_link:
        product = replace(product, link=Link(0.002), layer=replace(product.layer, has_port=True))
    workload = Workload("mine.py:build", None, UserFunction("mine.py", "build", ""))
    run.header.plan = replace(
        run.header.plan, workloads=(workload,), scenarios=(native, product), least_half_width=0.01
    )
    return run


def suite_run(models, seed=0, time_budget_s=None):
    return empty_run(seed, models, time_budget_s, is_steady=False)
