"""Runs' losses against plain sustained loops: python -m tests.benchmarks.ground_truth RUN... [--rounds 3]

Each loop is a fresh process with the machine to itself, and products alternate with native. The harness supplies only
the models and what each product file says to start. Scenarios with a delayed link are passed over.
"""

import argparse
import importlib
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import msgspec

from harness.plan.model import Plan

PORT = 14833
AGREEMENT = 0.05


def plain_loops(plan, device, imports, settle_s, timed_s):
    """In the fresh process: each model's mean step in ms, after it has run for `settle_s`."""
    for module in imports:
        importlib.import_module(module)
    import torch

    from harness.worker.builders import builder_of

    means, marker = {}, torch.zeros(1).to(device)
    for workload in plan.workloads:
        torch.manual_seed(plan.seed)
        step = builder_of(workload, torch.device(device), plan.size)()
        with getattr(torch, plan.grad_mode)():
            step()
            for seconds in (settle_s, timed_s):
                steps, began = 0, time.perf_counter()
                while time.perf_counter() - began < seconds:
                    step()
                    marker.item()
                    steps += 1
                means[workload.name] = 1e3 * (time.perf_counter() - began) / steps
    return means


@contextmanager
def product_running(plan, scenario):
    """Gives a function from a tenant's number to its environment."""
    from harness.agent.environment import Environment

    mode = scenario.mode
    route = SimpleNamespace(bind_host="127.0.0.1", bind_port=PORT, connect_host="127.0.0.1", connect_port=PORT)
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))

        def environment_of(tenant):
            own = scratch if mode.server else tempfile.mkdtemp(dir=scratch)
            share_pct = plan.share_of(scenario, tenant)
            return Environment(scenario.layer, plan.device, own, "ground-truth", route, tenant, share_pct)

        environment = environment_of(1)
        if mode.server:
            variables = environment.variables(mode.server_env)
            server = subprocess.Popen(environment.command(mode.server), env=variables, stdout=subprocess.DEVNULL)
            stack.callback(server.wait)
            stack.callback(server.terminate)
            if mode.stop:
                stack.callback(subprocess.run, environment.command(mode.stop), env=variables)
            while (scenario.layer.has_port and f":{PORT:04X} 00000000:0000 0A" not in listening()) or (
                mode.ready and subprocess.call(environment.command(mode.ready), env=variables)
            ):
                assert server.poll() is None, f"the server of {scenario.name} has ended"
                time.sleep(0.05)
        yield environment_of


def listening():
    tables = (Path(f"/proc/self/net/{name}") for name in ("tcp", "tcp6"))
    return "".join(table.read_text() for table in tables if table.exists()).replace("0" * 32, "0" * 8)


def measure(plan, scenario, flags):
    mode = scenario.mode
    with product_running(plan, scenario) as environment_of:
        environment = environment_of(1)
        job = [msgspec.to_builtins(plan), environment.fill(mode.device or plan.device), mode.imports]
        finished = subprocess.run(
            [*environment.command(mode.prefix), sys.executable, "-m", __spec__.name, "--loop"],
            input=json.dumps([*job, flags.settle, flags.timed]),
            env=environment.variables(mode.env),
            capture_output=True,
            text=True,
        )
    printed = finished.stdout + finished.stderr
    assert finished.returncode == 0 and not any(text in printed for text in scenario.proof.never_prints), printed
    return json.loads(finished.stdout.splitlines()[-1])


def set_up_of(scenario):
    """Two files that start the same thing have one truth."""
    mode = scenario.mode
    texts = repr((mode.server, mode.server_env, mode.env, mode.prefix))
    return texts + repr([pair for pair in (scenario.layer.vars.items() if scenario.layer else ()) if pair[0] in texts])


def agreement(value, half_width, truths):
    """The loops' own half-width, then three cells of a table: the difference, the joint interval and the verdict."""
    from scipy import stats

    logs = list(map(math.log, truths))
    margin = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs) if logs[1:] else math.inf
    gap, joint = math.log(value) - statistics.fmean(logs), math.hypot(margin, half_width)
    agrees = "within 5%" if abs(math.expm1(gap)) <= AGREEMENT else "jointly" if abs(gap) <= joint else "NO"
    agrees = "cannot tell" if agrees == "jointly" and math.isinf(joint) else agrees
    return margin, f"{math.expm1(gap):+.1%}", f"±{joint:.1%}", agrees


def main(flags):
    from harness.agent.network.namespaces import Namespace
    from harness.analysis.summary import summarise
    from harness.results.store import load_run

    runs = [load_run(folder) for folder in flags.runs]
    plan = runs[0].header.plan
    assert all(run.header.plan.workloads == plan.workloads for run in runs), "the runs must have the same models"
    scenarios = {set_up_of(each): each for run in runs for each in run.header.plan.scenarios if not each.link}
    # Some servers listen on every interface.
    Namespace()
    means = json.loads(flags.keep.read_text()) if flags.keep and flags.keep.exists() else {}
    for number in range(flags.rounds):
        for key in list(scenarios)[:: -1 if number % 2 else 1]:
            if len(means.setdefault(key, [])) <= number:
                means[key].append(measure(plan, scenarios[key], flags))
                print(scenarios[key].name, means[key][-1], file=sys.stderr, flush=True)
            if flags.keep:
                flags.keep.write_text(json.dumps(means))

    native = means[set_up_of(plan.scenarios[0])]
    print("| Scenario | Model | Method | The harness | Plain loops | Ratios differ by | Joint interval | Agree |")
    print("|:--|:--|:--|--:|--:|--:|--:|:--|")
    for run in runs:
        by_name = {each.name: each for each in run.header.plan.scenarios}
        for cell in (each for each in summarise(run).cells if each.loss and not by_name[each.scenario].link):
            pairs = zip(means[set_up_of(by_name[cell.scenario])], native, strict=False)
            truths = [own[cell.workload] / bare[cell.workload] for own, bare in pairs]
            margin, *verdict = agreement(cell.ratio.value, cell.loss.half_width, truths)
            print(
                f"| {cell.scenario} | {cell.workload} | {cell.method} "
                f"| {cell.loss.pct:.1f}% ±{cell.loss.half_width:.1%} "
                f"| {statistics.geometric_mean(truths) - 1:.1%} ±{margin:.1%} | {' | '.join(verdict)} |"
            )


if __name__ == "__main__":
    if sys.argv[1:] == ["--loop"]:
        saved_plan, *arguments = json.load(sys.stdin)
        print(json.dumps(plain_loops(msgspec.convert(saved_plan, Plan, str_keys=True), *arguments)))
    else:
        parser = argparse.ArgumentParser()
        parser.add_argument("runs", nargs="+", type=Path)
        parser.add_argument("--rounds", type=int, default=3)
        parser.add_argument("--settle", type=float, default=10, help="seconds of load before a loop is timed")
        parser.add_argument("--timed", type=float, default=5, help="seconds")
        parser.add_argument("--keep", type=Path, help="a file for the loops' times; those in it are not taken again")
        main(parser.parse_args())
