"""The harness against NexusGPU/benchmark's method: a fresh process for each cell, 1,000 steps, one after another.

    python -m tests.benchmarks.upstream_method time SUITE_RUN [MODEL:SCENARIO]...
    python -m tests.benchmarks.upstream_method error CONTROL_RUN

`time` adds up what that method would take for a run's cells, and really runs the named ones. `error` times each model
twice natively by that method, and compares its error with that of a run of `native,control`.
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

from harness import protocol
from harness.analysis.summary import summarise
from harness.hosts.local import local_agent
from harness.protocol import require
from harness.results.store import load_run
from harness.worker.threads import ONE_THREAD

STEPS = int(os.environ.get("STEPS", "1000"))


def expected_s(times):
    return times.startup_s + times.load_s + times.first_step_s + STEPS * times.time_ms / 1e3


def really_run_s(run, cell):
    """The link is set up beforehand, as it is by hand."""
    plan, name = run.header.plan, cell.scenario
    (workload,) = (each for each in plan.workloads if each.name == cell.workload)
    with local_agent() as agent:
        require(agent, protocol.Prepare(plan, None, secrets.token_hex()))
        if any(each.uses_network for each in plan.scenarios if each.name == name):
            require(agent, protocol.OpenLink(name))
        began, steps = time.monotonic(), 0
        require(agent, protocol.Start(name))
        require(agent, protocol.Load(name, workload))
        while steps < STEPS:
            seconds = (STEPS - steps) * cell.times.time_ms / 2e3
            steps += len(require(agent, protocol.TakeTurn(name, seconds)).step_ns)
        return time.monotonic() - began


def compare_time(run, *checked):
    summary = summarise(run)
    cells = {f"{cell.workload}:{cell.scenario}": cell for cell in summary.cells}
    total_s = sum(expected_s(cell.times) for cell in cells.values())
    half_width = statistics.median(cell.loss.half_width for cell in cells.values() if cell.loss)
    own_s = run.rounds[-1].elapsed_s
    print(f"{len(cells)} cells: {total_s:.0f} s against {own_s:.0f} s, {total_s / own_s:.1f}x")
    print(f"median half-width {half_width:.1%}", flush=True)
    for name in checked:
        print(f"{name}: expected {expected_s(cells[name].times):.1f} s, took {really_run_s(run, cells[name]):.1f} s")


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
