"""Kills a run, and checks what is left of it."""

import signal
import time
from contextlib import suppress

import psutil

from harness.results.store import load_run
from tests.support.cli import ONE_ROUND, causes, wait_until, workload

FLAGS = (
    *("--scenarios", "cross-az", "--device", "cpu", "--run-dir", "run", *ONE_ROUND),
    *("--models", ",".join(map(workload, ("steady", "counting")))),
)
VICTIMS = ("controller", "agent", "everything")


def saved_samples(harness):
    return [sample for measured in load_run(harness.folder / "run").rounds for sample in measured.samples]


def kill_and_resume(harness, victim, after_s, once_saved=False):
    """Gives the number of samples that had been saved, or None if the run had no folder yet."""
    controller = harness.start("compare", *FLAGS)
    wait_until(lambda: not once_saved or (harness.folder / "run/rounds/001.json").exists())
    time.sleep(after_s)
    has_folder = (harness.folder / "run").exists()
    seen = saved_samples(harness) if has_folder else []
    _kill(harness, controller, victim)
    controller.communicate()
    wait_until(lambda: not harness.processes(), patience_s=15)
    # Only a keeper or the agent can remove a worker's empty scratch folder.
    assert victim == "everything" or harness.leftovers() == []
    for scratch in harness.scratch.glob("harness-*"):
        scratch.rmdir()
    if not (harness.folder / "run").exists():
        assert not has_folder
        return None

    survivors = saved_samples(harness)
    assert survivors[: len(seen)] == seen
    assert harness("report", "run").returncode == 0
    summary = harness.summary("compare", "--resume", "--run-dir", "run")
    assert summary["finished"]
    assert causes(summary) == {}
    assert saved_samples(harness)[: len(survivors)] == survivors
    return len(survivors)


def _kill(harness, controller, victim):
    targets = harness.processes()
    with suppress(psutil.NoSuchProcess):
        if victim != "everything":
            own = psutil.Process(controller.pid)
            targets = [own] if victim == "controller" else own.children()
    # Stopped first, so that none of them sees another die.
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in targets:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
