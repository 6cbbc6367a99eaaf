"""A simulated machine for the real schedule, stopping rule and analysis. Only the agent and the clock are made up."""

import math
import random
from dataclasses import dataclass

from msgspec.structs import replace

from harness.analysis.summary import summarise
from harness.measure.pool import Stopwatch
from harness.measure.schedule import Schedule
from harness.plan.model import Layer, Mode, Plan, Proof, Scenario, Workload
from harness.plan.options import Options
from harness.results.records import FORMAT_VERSION, Evidence, Fault, Figure, Header, Loaded, Machine, Run, Startup, Turn
from harness.rpc import requests as rpc

# Near the suite's on an H200.
STEP_MS = (1.2, 11.0, 2.0, 0.6, 5.0, 7.0, 4.0, 4.5, 7.5, 12.0, 2.5)
MODELS = {f"model{index}": step_ms / 1e3 for index, step_ms in enumerate(STEP_MS)}
TRUE_RATIOS = {name: 1 + 0.02 * index**2 for index, name in enumerate(MODELS)}
STARTUP_S, LOAD_S = 12.0, 0.4


@dataclass
class Noise:
    # Standard deviation of one round's paired ratio.
    spread: float = 0.0
    # The share of a process's variance that all its models have in common.
    correlation: float = 0.5
    drift: float = 0.0
    # Standard deviation of one turn's speed, as on a shared host.
    turn_spread: float = 0.0
    stalls_per_s: float = 0.0
    stall_s: float = 0.02


class SimulatedAgent:
    def __init__(self, noise, seed):
        self.now = 0.0
        self.requests = []
        self._noise = noise
        self._random = random.Random(seed)
        self._phase = self._random.uniform(0, math.tau)
        self._process, self._step_s = {}, {}

    def ask_all(self, requests, in_order=False):
        began, ends, answers = self.now, [self.now], []
        for request in requests:
            self.now = self.now if in_order else began
            self.requests.append(request)
            answers.append(self.answer(request))
            ends.append(self.now)
            if in_order and isinstance(answers[-1], Fault):
                break
        self.now = max(ends)
        return answers

    def answer(self, request):
        kind, noise = type(request), self._noise
        if kind is rpc.TakeTurn:
            return self._turn(request)
        if kind is rpc.StartWorker:
            self.now += STARTUP_S
            self._process[request.scenario] = self._random.gauss(0, 1)
            return Startup(STARTUP_S)
        if kind is rpc.Load:
            self.now += LOAD_S
            name, shared = request.workload, noise.correlation
            luck = shared**0.5 * self._process[request.scenario] + (1 - shared) ** 0.5 * self._random.gauss(0, 1)
            ratio = TRUE_RATIOS[name] if request.scenario == "product" else 1
            self._step_s[request.scenario] = step_s = MODELS[name] * ratio * math.exp(luck * noise.spread / 2**0.5)
            return Loaded(LOAD_S, step_s, step_s, [[]] * 3, "cpu", ["cpu"], [])
        if kind is rpc.ReadCpuUse:
            self.now += request.after_s
            return rpc.CpuUse(self.now, 0.0, 0.0, 2)
        return {rpc.GiveEvidence: Evidence([], []), rpc.ReadLog: ""}.get(kind)

    def _turn(self, request):
        noise = self._noise
        slow_swing, quick_swing = math.sin(self.now / 40 + self._phase), math.sin(self.now / 1.3 + self._phase)
        step_s = self._step_s[request.scenario] * (1 + noise.drift * (slow_swing + quick_swing / 3))
        step_s *= math.exp(self._random.gauss(0, noise.turn_spread))
        self.now += max(request.warm_up_s, request.warm_up_steps * step_s)
        steps = [round(step_s * 1e9)] * max(request.steps, math.ceil(request.seconds / step_s))
        at_s = 0.0
        while (
            noise.stalls_per_s and (at_s := at_s + self._random.expovariate(noise.stalls_per_s)) < len(steps) * step_s
        ):
            steps[int(at_s / step_s)] += round(self._random.expovariate(1 / noise.stall_s) * 1e9)
        self.now += sum(steps) / 1e9
        return Turn([Figure(steps)], request.warm_up_steps)


class NoRecorder:
    """Stands for the run folder and the terminal."""

    def __init__(self):
        self.said = []

    def show(self, *_):
        pass

    def say(self, line):
        self.said.append(line)

    def save_round(self, measured):
        pass

    def append_log(self, scenario, text):
        pass


def empty_run(seed=0, models=MODELS, time_budget_s=300.0, ci_width=0.02, mode=None, control=False, is_steady=True):
    layer = Layer(
        "simulated", "simulated", "ngpu", mode or Mode(), {}, Proof(only_a_setting=True), False, None, is_steady
    )
    other = Scenario("control", "Control", "Control") if control else Scenario("product", "Product", "Product", layer)
    if mode and mode.exclusive:
        other = replace(other, runs_alone=True, warm_up_s=2)
    plan = Plan(
        scenarios=(Scenario("native", "Native", "Native"), other),
        workloads=tuple(Workload(name, "fp32") for name in models),
        device="cpu",
        size="full",
        grad_mode="inference_mode",
        network=None,
        ci_width=ci_width,
        time_budget_s=time_budget_s or 90.0,
        timeout_s=600,
        seed=seed,
    )
    options = Options(time_budget=time_budget_s and f"{time_budget_s}s")
    machine = Machine("simulated", 1, 1, "Linux", {}, has_gpu=False)
    return Run(Header(FORMAT_VERSION, f"2027-01-01 {seed}", "harness compare", options, plan, machine), [])


def complete(run, agent, terminal=None):
    already_s = run.rounds[-1].elapsed_s if run.rounds else 0.0
    Schedule(run, agent, NoRecorder(), Stopwatch(lambda: agent.now, already_s), terminal or NoRecorder()).complete()
    run.header.finished_rounds = len(run.rounds)
    return summarise(run)
