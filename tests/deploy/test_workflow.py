"""No GitHub runner is here: actionlint reads the workflow, and bash runs its steps as a runner would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.cli import REPOSITORY, workload
from tests.support.needs import need_program

WORKFLOW = REPOSITORY / ".github/workflows/nightly.yml"
JOB = yaml.safe_load(WORKFLOW.read_text())["jobs"]["compare"]
STEPS = {step.get("name"): step for step in JOB["steps"]}


def run_step(name, harness, **variables):
    env = harness.env | dict.fromkeys(JOB["env"], "") | variables
    env |= {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]]),
        "GITHUB_STEP_SUMMARY": str(harness.folder / "summary.md"),
    }
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", STEPS[name]["run"]]
    return subprocess.run(command, cwd=harness.folder, env=env, text=True, capture_output=True)


def test_actionlint_and_shellcheck_find_nothing():
    need_program("actionlint")
    need_program("shellcheck")
    settings = REPOSITORY / ".github/actionlint.yaml"
    result = subprocess.run(["actionlint", "-config-file", settings, WORKFLOW], text=True, capture_output=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_its_steps_measure_and_leave_what_is_uploaded(harness):
    flags = f"--device cpu --models {workload('counting')}\r\n--scenarios control --time-budget 1s"
    measured = run_step("Measure", harness, FLAGS=flags)
    assert measured.returncode == 0, measured.stderr
    assert run_step("Report", harness).returncode == 0
    assert "Loss(Control)" in (harness.folder / "summary.md").read_text()
    uploaded = harness.folder / STEPS["Upload the run"]["with"]["path"]
    assert {"run.json", "rounds", "report.html"} <= {path.name for path in uploaded.iterdir()}


@pytest.mark.parametrize(
    ("variables", "exit_code"),
    [
        ({}, 1),
        ({"MAX_LOSS": "5000% cross-az=9000%"}, 0),
        ({"MAX_LOSS": "5000% cross-az=1%"}, 1),
        ({"BASELINE": "last week", "MAX_GROWTH": "100%"}, 0),
        ({"BASELINE": "$(touch expanded)", "MAX_LOSS": "`touch expanded`"}, 2),
    ],
)
def test_the_gate_decides_the_job(harness, variables, exit_code):
    for name in ("runs/nightly", "last week"):
        shutil.copytree(REPOSITORY / "reports/suite", harness.folder / name)
    result = run_step("Gate", harness, **variables)
    assert result.returncode == exit_code, result.stdout + result.stderr
    assert (harness.folder / "summary.md").read_text().strip() == result.stdout.strip()
    assert not (harness.folder / "expanded").exists()
