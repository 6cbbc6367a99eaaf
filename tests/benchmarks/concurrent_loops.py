"""A run of `share` against plain loops that run at once: python -m tests.benchmarks.concurrent_loops RUN

Each loop is a fresh process. They begin by the wall clock, and the steps that lie within one common stretch count. The
harness supplies only the models and what each product file says to start.
"""

import argparse
import importlib
import json
import math
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import msgspec

from harness.plan.model import Plan
from tests.benchmarks.ground_truth import agreement, product_running

SETTLE_S = 2.5


def plain_loop(plan, tenant, device, imports):
    """In the fresh process. The first line of input loads the model, and each later one gives a loop's times."""
    for module in imports:
        importlib.import_module(module)
    import torch

    from harness.worker.builders import builder_of

    build = builder_of(plan.workload_of(tenant), torch.device(device), plan.size)
    print(flush=True)
    sys.stdin.readline()
    step, marker = build(), torch.zeros(1).to(device)
    with getattr(torch, plan.grad_mode)():
        step()
        print(flush=True)
        for line in sys.stdin:
            timed_from, timed_until, end = json.loads(line)
            starts = []
            while (now := time.time()) < end:
                starts.append(now)
                step()
                marker.item()
            inside = [index for index, start in enumerate(starts[:-1]) if timed_from <= start < timed_until]
            print(json.dumps((starts[inside[-1] + 1] - starts[inside[0]]) / len(inside)), flush=True)


def tell(loop, line):
    print(line, file=loop.stdin, flush=True)


def start_loops(plan, scenario, stack):
    mode, loops = scenario.mode, []
    environment_of = stack.enter_context(product_running(plan, scenario))
    for tenant in plan.tenant_numbers:
        environment = environment_of(tenant)
        command = [*environment.command(mode.prefix), sys.executable, "-m", __spec__.name, "--loop"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        loops.append(stack.enter_context(subprocess.Popen(command, env=environment.variables(mode.env), **pipes)))
        job = [msgspec.to_builtins(plan), tenant, environment.fill(mode.device or plan.device), mode.imports]
        tell(loops[-1], json.dumps(job))
    return loops


def mean_steps(loops, settle_s, timed_s):
    timed_from = time.time() + settle_s
    for loop in loops:
        tell(loop, json.dumps([timed_from, timed_from + timed_s, timed_from + timed_s + 0.5]))
    return [json.loads(loop.stdout.readline()) for loop in loops]


def one_round(plan, scenarios, flags):
    """By scenario: each tenant's time beside the others, over its time alone and native."""
    means = {}
    with ExitStack() as everything:
        stacks = [everything.enter_context(ExitStack()) for _ in scenarios]
        started = [start_loops(plan, scenario, stack) for scenario, stack in zip(scenarios, stacks, strict=True)]
        assert all(loop.stdout.readline() for loops in started for loop in loops)
        for scenario, loops, stack in zip(scenarios, started, stacks, strict=True):
            for loop in loops:
                tell(loop, "load")
                assert loop.stdout.readline()
            if scenario.name == "native":
                alone = [mean_steps([loop], SETTLE_S, flags.timed / 2)[0] for loop in loops]
            is_limiter = scenario.mode.exclusive
            means[scenario.name] = mean_steps(
                loops, flags.settle if is_limiter else SETTLE_S, flags.timed * (1 + is_limiter)
            )
            stack.close()
    return {name: [own / native for own, native in zip(times, alone, strict=True)] for name, times in means.items()}


def main(flags):
    from harness.agent.network.namespaces import Namespace
    from harness.analysis.summary import summarise
    from harness.results.store import load_run

    run = load_run(flags.run)
    plan, summary = run.header.plan, summarise(run)
    assert plan.tenants[0].load is None, "a plain loop has no part load"
    scenarios = [each for each in plan.scenarios if not (each.link or each.tenant)]
    # Some servers listen on every interface.
    Namespace()
    rounds = []
    for number in range(flags.rounds):
        rounds.append(one_round(plan, scenarios[:: -1 if number % 2 else 1], flags))
        print(rounds[-1], file=sys.stderr, flush=True)
    print("| Scenario | Figure | The harness | Plain loops | They differ by | Joint interval | Agree |")
    print("|:--|:--|--:|--:|--:|--:|:--|")
    for column in (each for each in summary.sharings[0].columns if each.scenario in rounds[0]):
        ratios = [each[column.scenario] for each in rounds]
        cells = [cell for cell in summary.cells if cell.scenario == column.scenario and cell.ratio]
        figures = {
            f"Time ratio of {cell.workload}": (cell.ratio.estimate(), [each[cell.tenant.number - 1] for each in ratios])
            for cell in cells
        }
        figures["Total throughput"] = column.total_throughput, [sum(1 / own for own in each) for each in ratios]
        for name, (own, truths) in ((name, pair) for name, pair in figures.items() if pair[0]):
            half_width = math.log(own.high / own.value) if own.high else math.inf
            margin, *verdict = agreement(own.value, half_width, truths)
            print(
                f"| {column.scenario} | {name} | {own.value:.3f} ±{half_width:.1%} "
                f"| {statistics.geometric_mean(truths):.3f} ±{margin:.1%} | {' | '.join(verdict)} |"
            )


if __name__ == "__main__":
    if sys.argv[1:] == ["--loop"]:
        saved_plan, *arguments = json.loads(sys.stdin.readline())
        plain_loop(msgspec.convert(saved_plan, Plan, str_keys=True), *arguments)
    else:
        parser = argparse.ArgumentParser()
        parser.add_argument("run", type=Path)
        parser.add_argument("--rounds", type=int, default=3)
        parser.add_argument("--settle", type=float, default=10, help="seconds, for a product that is `exclusive`")
        parser.add_argument("--timed", type=float, default=2.5, help="seconds; twice that for such a product")
        main(parser.parse_args())
