import os
import re
import shutil
import subprocess
import sys

import pytest

from harness.plan.catalogue import CATALOGUE
from tests.support.cli import ONE_ROUND, REPOSITORY, causes, workload
from tests.support.needs import need_module

QUICK = ("--models", workload("steady"), "--device", "cpu", *ONE_ROUND)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "--scenarios", "cros-az"], "did you mean cross-az"),
        (["compare", "--scenarios", "bare.toml"], "needs a number and a unit"),
        (["compare", "--device", "cuda:63"], "cannot use cuda:63"),
        (["compare", "--vgpu", "lupine", "--set", "lupine.home=/nowhere"], "no program /nowhere/lupine_driver_server"),
        (["compare", "--server", "127.0.0.1:1"], "cannot reach 127.0.0.1:1"),
        (["compare", "--format", "pdf"], "use one of md, csv, json"),
        (["compare", "--device", "cpu", "--device=cuda"], "--device takes one value, and is given 2 times"),
        (["report", ".", "--format", "csv", "--format", "md"], "--format takes one value"),
        (["compare", "--scenarios", "local", "--scenarios", "nowhere"], "unknown scenario 'nowhere'"),
        (["compare", "--scenarios", "nowhere", "--scenarios", "local"], "unknown scenario 'nowhere'"),
        (["compare", "--speed"], "No such option"),
        (["compare", "--resume"], "no run in runs"),
        (["report", "."], "is not a run"),
        (["check", "."], "no limit to check"),
        (["report", "x" * 300], "File name too long"),
        (["compare", "--config", "~nobody-at-all/harness.toml"], "No such file"),
        (["compare", "--scenarios", "control", "--command", "echo \udcff"], "not valid UTF-8"),
    ],
)
def test_bad_input_is_one_line_and_exit_2_before_anything_is_measured(harness, arguments, message):
    harness.write("bare.toml", 'mode = "remote"\n[link]\nrtt = 5')
    result = harness(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert message in line
    assert not (harness.folder / "runs").exists()


def test_doctor_gives_each_failure_its_fix(harness):
    result = harness("doctor", "--device", "cpu")
    assert result.returncode == 0
    assert re.search(r"ok   device cpu: .* added two vectors", result.stdout)
    assert "ok   shaper relay" in result.stdout
    assert "ok   product builtin" in result.stdout
    failures = [line for line in result.stdout.splitlines() if line.startswith("no ")]
    assert failures and all("; " in line for line in failures)
    assert harness("doctor", "--device", "cuda:63").returncode == 1


def test_list_names_everything(harness):
    first_words = {line.split()[0] for line in harness("list").stdout.splitlines() if line}
    assert first_words >= {*CATALOGUE, "native", "control", "cross-az", "builtin", "hami", "tensorfusion"}


def test_a_server_that_already_runs_is_reached_through_the_relay(harness):
    harness.env["HARNESS_VGPU_TOKEN"] = "shared-between-both"
    server = harness.start("serve", "--device", "cpu", "--port", "0")
    try:
        address = server.stdout.readline().split()[-1]
        assert address.startswith("127.0.0.1:")
        summary = harness.summary("compare", "--server", address, "--scenarios", "local,cross-az", *QUICK)
        assert causes(summary) == {}
        assert summary["columns"][2]["shaper"] == "relay"
        _, local, cross_az = (cell["times"]["p50_ms"] for cell in summary["cells"])
        assert cross_az - local == pytest.approx(2, abs=0.5)

        harness.env["HARNESS_VGPU_TOKEN"] = "a-wrong-guess"
        refused = harness.summary("compare", "--server", address, "--scenarios", "local", *QUICK)
        assert "the token is wrong" in refused["cells"][1]["cause"]
    finally:
        server.terminate()
        server.communicate()


def test_a_built_wheel_runs_from_any_folder(harness, tmp_path_factory):
    need_module("build")
    work = tmp_path_factory.mktemp("wheel")
    for name in ("harness", "scenarios"):
        shutil.copytree(REPOSITORY / name, work / "source" / name, symlinks=True)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, work / "source")
    # Through the source archive, as a git URL's install also leaves the checkout behind.
    subprocess.run([sys.executable, "-m", "build", "-nxo", work, work / "source"], check=True, capture_output=True)
    shutil.rmtree(work / "source")
    shutil.unpack_archive(next(work.glob("*.whl")), work / "site", "zip")
    harness.env["PYTHONPATH"] = str(work / "site")
    # A user's folder may hold anything.
    harness.write("random.py", "raise SystemExit('shadowed')")
    where = subprocess.check_output([sys.executable, "-Pc", "import harness; print(harness.__file__)"], env=harness.env)
    assert os.fsdecode(where).startswith(str(work / "site"))
    assert causes(harness.summary("compare", "--scenarios", "same-az", *QUICK)) == {}
    assert "color-scheme" in harness("report", "runs/latest", "--format", "html").stdout
