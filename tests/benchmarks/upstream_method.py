"""The harness against NexusGPU/benchmark's method: a fresh process for each cell, 1,000 steps, one after another.

    python -m tests.benchmarks.upstream_method time SUITE_RUN MODEL:SCENARIO...
    python -m tests.benchmarks.upstream_method error CONTROL_RUN

`time` really runs the named cells, one for each of the suite's modules, and with their start-ups adds up what the
method would take for all the run's cells. `error` times each model twice natively by that method, and compares its
error with that of a run of `native,control`.
"""

import json
import math
import os
import secrets
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from harness.analysis.summary import summarise
from harness.hosts.local import local_agent
from harness.plan.catalogue import CATALOGUE
from harness.results.records import WorkerId
from harness.results.store import load_run
from harness.rpc import requests as rpc
from harness.rpc.requests import require
from harness.worker.threads import ONE_THREAD

STEPS = int(os.environ.get("STEPS", "1000"))


def really_run(run, cell):
    """Alone, and with only its own model's imports: the seconds to start, and in all. The link is there already."""
    name, worker, plan = cell.scenario, WorkerId(cell.scenario), run.header.plan
    with local_agent() as agent:
        require(agent, rpc.Prepare(plan, None, secrets.token_hex()))
        if any(each.uses_network for each in plan.scenarios if each.name == name):
            require(agent, rpc.OpenLink(name))
        began = time.monotonic()
        require(agent, rpc.StartServer(name))
        require(agent, rpc.StartWorker(worker, "harness.worker", (cell.workload,)))
        startup_s = time.monotonic() - began
        require(agent, rpc.Load(worker, cell.workload))
        require(agent, rpc.TakeTurn(worker, steps=STEPS))
        return startup_s, time.monotonic() - began


def compare_time(run, *checked):
    summary = summarise(run)
    cells = {f"{cell.workload}:{cell.scenario}": cell for cell in summary.cells}
    real = {name: really_run(run, cells[name]) for name in checked}
    startup_s = {CATALOGUE[cells[name].workload].module: seconds for name, (seconds, _) in real.items()}

    def expected_s(cell):
        times = cell.times
        return (
            startup_s[CATALOGUE[cell.workload].module] + times.load_s + times.first_step_s + STEPS * times.time_ms / 1e3
        )

    for name, (start_s, total_s) in real.items():
        print(f"{name}: took {total_s:.1f} s, {start_s:.1f} s of it to start; expected {expected_s(cells[name]):.1f} s")
    theirs_s, own_s = sum(map(expected_s, cells.values())), run.rounds[-1].elapsed_s
    half_width = statistics.median(cell.loss.half_width for cell in cells.values() if cell.loss)
    print(f"{len(cells)} cells: {theirs_s:.0f} s against {own_s:.0f} s, {theirs_s / own_s:.1f}x")
    print(f"median half-width {half_width:.1%}")


def bare_processes(models):
    """They all load first, which saves minutes and only brings the two of a pair closer together."""
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.benchmarks.bare_loop", model, str(STEPS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | ONE_THREAD,
        )
        for model in models
    ]
    assert all(process.stdout.readline() == "ready\n" for process in processes)
    for process in processes:
        process.stdin.write("\n")
        process.stdin.flush()
        yield np.array(json.loads(process.stdout.readline())) / 1e6
        process.kill()
        process.wait()


def compare_error(run):
    summary = summarise(run)
    controls = [cell for cell in summary.cells if cell.scenario == "control"]
    steps, errors = bare_processes([cell.workload for cell in controls for _ in range(2)]), []
    for cell in controls:
        first, second = next(steps), next(steps)
        errors.append((100 * (second.mean() / first.mean() - 1), cell.loss.pct))
        bare_ms = (first.mean() + second.mean()) / 2
        print(
            f"{cell.workload:18} theirs {errors[-1][0]:+6.1f}% of {bare_ms:6.2f} ms, "
            f"ours {cell.loss.pct:+6.1f}% of {cell.times.time_ms:6.2f} ms",
            flush=True,
        )
    list(steps)
    theirs, ours = (math.hypot(*side) / math.sqrt(len(side)) for side in zip(*errors, strict=True))
    print(f"RMS error over {len(errors)} pairs: theirs {theirs:.1f}%, ours {ours:.1f}%")


if __name__ == "__main__":
    {"time": compare_time, "error": compare_error}[sys.argv[1]](load_run(Path(sys.argv[2])), *sys.argv[3:])
