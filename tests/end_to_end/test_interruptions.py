import os
import random
import signal

import pytest

from tests.support.cli import ONE_ROUND, causes, wait_until, workload
from tests.support.killing import FLAGS, VICTIMS, kill_and_resume, saved_samples
from tests.support.needs import need_program, need_root
from tests.support.products import product

QUICK = ("--models", workload("steady"), "--device", "cpu", *ONE_ROUND)


@pytest.mark.parametrize("victim", VICTIMS)
def test_sigkill_loses_no_cell_and_leaves_nothing(harness, victim):
    # One row's two cells are saved, and the other's are under way.
    assert kill_and_resume(harness, victim, random.Random(victim).uniform(0, 0.3), once_saved=True) == 2


def test_ctrl_c_keeps_what_was_measured_and_resumes_only_with_the_same_settings(harness):
    controller = harness.start("compare", *FLAGS)
    wait_until((harness.folder / "run/rounds/001.json").exists)
    # Or the run could end first.
    controller.send_signal(signal.SIGSTOP)
    assert "another harness is writing" in harness("compare", "--resume", "--run-dir", "run").stderr
    os.killpg(controller.pid, signal.SIGINT)
    controller.send_signal(signal.SIGCONT)
    stdout, stderr = controller.communicate()
    assert controller.returncode == 130
    assert harness.leftovers() == []
    assert "This run is unfinished" in stdout
    assert "pending" in stdout
    assert "--resume --run-dir run" in stderr
    assert not (harness.folder / "runs/latest").exists()

    kept = saved_samples(harness)
    refusal = harness("compare", "--resume", "--run-dir", "run", "--size", "full")
    assert (refusal.returncode, "other settings (size)" in refusal.stderr) == (2, True)
    overwrite = harness("compare", *FLAGS)
    assert (overwrite.returncode, "already holds files" in overwrite.stderr) == (2, True)

    assert causes(harness.summary("compare", *FLAGS, "--resume")) == {}
    assert saved_samples(harness)[: len(kept)] == kept
    assert (harness.folder / "runs/latest").resolve() == harness.folder / "run"


def test_a_daemon_that_detaches_and_ignores_sigterm_still_ends(harness):
    daemon = ["sh", "-c", "trap '' TERM; setsid sleep 1000 & touch {scratch}/up"]
    file = product(
        harness,
        "none",
        "local",
        server=daemon,
        ready=["test", "-e", "{scratch}/up"],
        stop=["cp", "{scratch}/up", "asked"],
    )
    assert causes(harness.summary("compare", "--vgpu", file, "--scenarios", "local", *QUICK)) == {}
    assert (harness.folder / "asked").exists()
    assert harness.leftovers() == []


def test_a_full_disk_is_one_clear_line(harness):
    need_root()
    need_program("unshare")
    # In a mount namespace of its own, with room for the header and one log.
    script = 'mkdir disk && mount -t tmpfs -o size=8k none disk && exec "$@"'
    harness.prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]
    result = harness("compare", "--scenarios", "control", "--run-dir", "disk", *QUICK)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("harness: cannot write to disk: No space left on device")
    assert "Traceback" not in result.stderr


def test_two_runs_at_once_keep_their_own_links_and_folders(harness):
    delays = (60, 120)
    files = [harness.write(f"far{ms}.toml", f'mode = "remote"\n[link]\nrtt = "{ms}ms"') for ms in delays]
    for run in [harness.start("compare", "--scenarios", file, *QUICK) for file in files]:
        output = run.communicate()
        assert run.returncode == 0, output
    summaries = [harness.summary("report", folder) for folder in (harness.folder / "runs").glob("2*")]
    added = sorted(
        summary["cells"][1]["times"]["p50_ms"] - summary["cells"][0]["times"]["p50_ms"] for summary in summaries
    )
    assert added == pytest.approx(delays, rel=0.25)
