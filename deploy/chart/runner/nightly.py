"""One shard of the chart's job. It measures its models; the last shard to end also merges, reports and gates."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from settings import Values, compare_flags, config_text, models_of, options_in, read_values
from turns import alone, turn

from harness.analysis.model import Column
from harness.cli.check import limits_by_scenario
from harness.errors import HarnessError, UsageError
from harness.plan.resolve import resolve_scenarios
from harness.results.store import HEADER, load_run

VOLUME = Path("/results")
ATTEMPTS = 3
# The Job replaces a runner that ends with this.
INTERRUPTED = 130


def main() -> int:
    values = read_values(Path(__file__).with_name("values.json").read_text(encoding="utf-8"))
    job, job_uid, shard = os.environ["JOB_NAME"], os.environ["JOB_UID"], int(os.environ["JOB_COMPLETION_INDEX"])
    # A job's name can be used again once the job is deleted.
    folder = VOLUME / f"{job}-{job_uid[:8]}"
    for name, text in (values["files"] | {"harness.toml": config_text(values, shard, job, job_uid)}).items():
        Path(name).write_text(text, encoding="utf-8")
    gate, models = gate_flags(values, VOLUME), models_of(values, shard)
    with turn(VOLUME, folder.name):
        print(f"Run {folder.name}, shard-{shard}: {', '.join(models) or 'no models'}")
        folder.mkdir(exist_ok=True)
        exit_code = measure(compare_flags(values, shard), folder / f"shard-{shard}") if models else 0
        with alone(VOLUME):
            (folder / f".exit-{shard}").write_text(str(exit_code))
            exit_codes = {path.name.removeprefix(".exit-"): int(path.read_text()) for path in folder.glob(".exit-*")}
    if len(exit_codes) < len(values["nodes"]):
        # A failure here would end the other shards.
        print("The last shard to end gives the whole table and the verdict.")
        return 0
    return conclude(folder, exit_codes, gate)


def gate_flags(values: Values, volume: Path) -> list[str]:
    """Refuses now what `harness check` would refuse only after the measuring."""
    _, *scenarios = resolve_scenarios(options_in(compare_flags(values, 0)))
    columns = [Column(each.name, each.label, each.loss_label) for each in scenarios]
    try:
        limits_by_scenario(values["gate"]["maxLoss"], columns)
    except UsageError as error:
        raise UsageError(f"gate.maxLoss: {error}") from error
    flags = [f"--max-loss={limit}" for limit in values["gate"]["maxLoss"]]
    if name := values["gate"]["baseline"]:
        if not (baseline := runs_in(volume / name)):
            raise UsageError(f"gate.baseline: the volume has no run {name!r}; give the name from a job's log")
        flags += [f"--max-growth={values['gate']['maxGrowth']}", *(f"--baseline={run}" for run in baseline)]
    return flags


def runs_in(folder: Path) -> list[Path]:
    """A job's shards, or a run that was copied to the volume."""
    return sorted(header.parent for pattern in (HEADER, f"shard-*/{HEADER}") for header in folder.glob(pattern))


def measure(flags: list[str], run: Path) -> int:
    for _ in range(ATTEMPTS):
        resume = ["--resume"] if runs_in(run) else []
        exit_code = harness("compare", *flags, f"--run-dir={run}", *resume)
        # Only a run that was cut short, as by the loss of its pod, is worth another attempt.
        if exit_code == UsageError.exit_code or not runs_in(run) or load_run(run).header.finished_rounds is not None:
            break
    return exit_code


def conclude(folder: Path, exit_codes: dict[str, int], gate: list[str]) -> int:
    verdict = 0
    if runs := list(map(str, runs_in(folder))):
        table, page = folder / "report.md", folder / "report.html"
        verdict = harness("report", *runs, f"--output={table}") or harness("report", *runs, f"--output={page}")
        if len(exit_codes) > 1 and table.exists():
            print(f"\nAll shards:\n\n{table.read_text(encoding='utf-8')}")
        if gate and not verdict:
            verdict = harness("check", *runs, *gate)
        print(f"Kept in {folder}")
    # The gate cannot miss models that no run holds.
    if failed := sorted(f"shard-{shard}" for shard, exit_code in exit_codes.items() if exit_code):
        print(f"Failed: not every cell of {', '.join(failed)} is ok. Each shard's log gives the cause.")
        return UsageError.exit_code if UsageError.exit_code in exit_codes.values() else 1
    print(f"To compare later runs with this one, set gate.baseline={folder.name}")
    return verdict


def harness(*arguments: str) -> int:
    with subprocess.Popen(["harness", *arguments]) as process:
        try:
            return process.wait()
        except SystemExit:
            # As after Ctrl-C, it removes its pod and prints what it has.
            process.send_signal(signal.SIGINT)
            raise


def interrupt(*_: object) -> NoReturn:
    sys.exit(INTERRUPTED)


if __name__ == "__main__":
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, interrupt)
    try:
        sys.exit(main())
    except HarnessError as error:
        print(f"harness: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
