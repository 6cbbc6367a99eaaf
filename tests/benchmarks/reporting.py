"""How long the command takes to report: python -m tests.benchmarks.reporting [RUN]

Each figure is the median wall time of a fresh process. The large runs repeat RUN's own samples, by default those of
reports/suite, as more rounds or as more models. It exits 1 if a target is missed.
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from harness.results.records import Run
from harness.results.store import load_run
from tests.support.cli import HARNESS, REPOSITORY
from tests.support.made_runs import save

REPEATS, SCALE, TABLE_ROWS = 7, 10, 10_000
HELP_S, MARKDOWN_S = 0.3, 1.5


def with_more_rounds(run):
    rounds = [replace(measured, number=number) for number, measured in enumerate(run.rounds * SCALE, 1)]
    return Run(replace(run.header, finished_rounds=len(rounds)), rounds)


def with_more_models(run):
    suffixes = [f"-{copy}" for copy in range(SCALE)]
    workloads = tuple(replace(each, name=each.name + end) for end in suffixes for each in run.header.plan.workloads)
    rounds = [
        replace(
            measured,
            planned={name + end: row for end in suffixes for name, row in measured.planned.items()},
            samples=[
                replace(sample, workload=sample.workload + end) for end in suffixes for sample in measured.samples
            ],
        )
        for measured in run.rounds
    ]
    return Run(replace(run.header, plan=replace(run.header.plan, workloads=workloads)), rounds)


def write_table(path):
    draw = random.Random(0)
    rows = (f"model{row}," + ",".join(f"{draw.uniform(10, 99):.2f} s" for _ in range(5)) for row in range(TABLE_ROWS))
    path.write_text("\n".join(["Model,Native,NGPU Mode,Local,Same AZ,Cross AZ", *rows]))
    return path


def seconds(*arguments):
    def once():
        began = time.perf_counter()
        result = subprocess.run([*HARNESS, *map(str, arguments)], capture_output=True)
        assert result.returncode in (0, 1, 3) and result.stdout and not result.stderr, result.stderr
        return time.perf_counter() - began

    once()  # Fills the caches of bytecode and fonts.
    return statistics.median(once() for _ in range(REPEATS))


def measure(folder, scratch):
    """Yields what was timed, its time and its target."""
    run = load_run(folder)
    larger = {
        f"{SCALE} times the rounds": save(with_more_rounds(run), scratch / "rounds"),
        f"{SCALE} times the models": save(with_more_models(run), scratch / "models"),
    }
    yield "--help", seconds("--help"), HELP_S
    steps = sum(len(turn.step_ns) for each in run.rounds for sample in each.samples for turn in sample.turns)
    yield f"markdown, {len(run.rounds)} rounds and {steps:,} steps", (one := seconds("report", folder)), MARKDOWN_S
    for name, large in larger.items():
        yield f"markdown, {name}", seconds("report", large), SCALE * one
    for name, source in {"the run": folder, **larger}.items():
        yield f"HTML, {name}", seconds("report", source, "--format", "html"), None
    yield "check, with a baseline", seconds("check", folder, "--max-loss", "10%", "--baseline", folder), None
    yield f"markdown, a CSV of {TABLE_ROWS:,} models", seconds("report", write_table(scratch / "table.csv")), None


if __name__ == "__main__":
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        for what, took, target in measure(
            Path(sys.argv[1] if sys.argv[1:] else REPOSITORY / "reports/suite"), Path(scratch)
        ):
            is_over = target is not None and took > target
            missed |= is_over
            print(
                f"{what}: {took:.2f} s" + (f" (target {target:.2f} s)" if target else "") + " MISSED" * is_over,
                flush=True,
            )
    sys.exit(missed)
