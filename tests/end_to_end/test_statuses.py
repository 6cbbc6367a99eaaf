"""Small test products that each go wrong in one way. None may get a loss, or cost another cell its own."""

import subprocess

import pytest

from tests.support.cli import ONE_ROUND, causes, statuses, workload
from tests.support.needs import need_program
from tests.support.products import product


def compare(harness, scenarios, models, *flags):
    models = ",".join(map(workload, models))
    flags = ("--scenarios", ",".join(scenarios), "--models", models, "--device", "cpu", *ONE_ROUND, *flags)
    return harness.summary("compare", *flags)


@pytest.fixture
def library(harness):
    need_program("gcc")
    subprocess.run(["gcc", "-shared", "-o", "libacme.so", "-xc", "/dev/null"], cwd=harness.folder, check=True)
    return str(harness.folder / "libacme.so")


def test_a_fault_costs_only_its_own_cell(harness):
    expected = {
        "crash": ("failed", "the worker was killed by SIGSEGV"),
        "hang": ("timeout", "did not answer within --timeout"),
        "oom": ("failed", "CUDA out of memory"),
        "flood": ("failed", "flooded its output"),
        "refuse": ("unsupported", "no kernel for relu"),
    }
    scenarios = [f"{product(harness, behaviour)}:ngpu" for behaviour in expected]
    summary = compare(harness, scenarios, ["steady", "fragile", "second"], "--timeout", "12s")
    assert summary["exit_code"] == 1
    assert causes(summary).keys() == {("fragile", f"{behaviour}:ngpu") for behaviour in expected}
    for behaviour, (status, cause) in expected.items():
        cell = summary["cell"]["fragile", f"{behaviour}:ngpu"]
        assert (cell["status"], cell["loss"], cell["times"]) == (status, None, None)
        assert cause in cell["cause"]
        log = harness.folder / "runs/latest" / cell["log"]
        assert cause in log.read_text()
        assert log.stat().st_size < 1 << 20

    markdown = harness("report", "runs/latest").stdout
    assert "(2 of 3)" in markdown
    assert "The averages of crash NGPU Mode leave out workloads.py:fragile." in markdown
    assert "SIGSEGV. Log: runs/latest/logs/crash_ngpu" in markdown
    assert ",unsupported," in harness("report", "runs/latest", "--format", "csv").stdout


def test_a_server_that_dies_or_never_starts(harness):
    products = [
        product(harness, "kill-server", "remote"),
        product(harness, "trips", "remote", "exits", server=["sh", "-c", "echo no licence; exit 7", "{bind_port}"]),
        product(harness, "trips", "remote", "sleeps", server=["sh", "-c", "sleep 1000", "{bind_port}"]),
    ]
    summary = compare(harness, [f"{file}:local" for file in products], ["fragile", "steady"], "--timeout", "8s")
    assert causes(summary) == {
        ("fragile", "kill-server:local"): "the server exited with code 3: the card fell off the bus",
        **{(model, "exits:local"): "the server exited with code 7: no licence" for model in ("fragile", "steady")},
        **{
            (model, "sleeps:local"): "the server did not become ready within --timeout"
            for model in ("fragile", "steady")
        },
    }
    assert statuses(summary)["steady", "sleeps:local"] == "timeout"


def test_wrong_outputs(harness):
    expected = {
        "nan": "step 1: the output holds 64 NaN",
        "second-step": "step 2: output 0 differs",
        "late": "after the timed",
    }
    cells = compare(harness, [f"{product(harness, behaviour)}:ngpu" for behaviour in expected], ["steady"])["cells"]
    for cell, cause in zip(cells[1:], expected.values(), strict=True):
        assert (cell["status"], cell["loss"]) == ("wrong-output", None)
        assert cause in cell["cause"]


def test_natively_unsteady_and_stateful_steps_pass_and_broken_ones_fail_alone(harness):
    summary = compare(harness, ["control"], ["broken", "unsteady", "returns_nothing", "counting", "switches_batch"])
    failures = causes(summary)
    assert {model for model, _ in failures} == {"broken", "returns_nothing"}
    assert failures["broken", "native"] == "ValueError: no such checkpoint"
    assert "returned no tensor" in failures["returns_nothing", "native"]
    assert "outputs" not in [caution["kind"] for caution in summary["cautions"]]


def test_layers_that_are_not_in_the_path(harness, library):
    harness.write("warns.sh", 'echo "[HAMI-core Warn]: SET_TASK_PID FAILED - using container PID" >&2; exec "$@"')
    forbids = 'never_prints = ["SET_TASK_PID FAILED"]'
    scenarios = {
        f"{product(harness, 'none', name='loaded', env={'LD_PRELOAD': library})}:ngpu": None,
        f"{product(harness, 'none', name='typo', env={'LD_PRELOAD': library + '.9'})}:ngpu": "is not mapped",
        f"{product(harness, 'none', name='warns', prefix=['sh', 'warns.sh'], proof=forbids)}:ngpu": "printed 'SET_TASK",
        f"{product(harness, 'heartbeat', 'remote')}:cross-az": "more RTT a step still took",
        f"{product(harness, 'heartbeat', 'remote')}:local": "with the server frozen",
    }
    cells = compare(harness, scenarios, ["steady"])["cells"][1:]
    for cell, cause in zip(cells, scenarios.values(), strict=True):
        assert cell["status"] == ("bypassed" if cause else "ok")
        assert cause is None or cause in cell["cause"]


def test_a_layer_that_nothing_proves_is_not_ok(harness):
    typo = harness.write("typo.toml", '[ngpu]\nenv = { LD_PRELAOD = "libanl.so.1" }')
    summary = harness.summary(
        "compare", "--vgpu", typo, "--scenarios", "ngpu", "--command", "sleep 0.02", "--ci-width", "50%"
    )
    cell = summary["cells"][1]
    assert (summary["exit_code"], cell["status"], cell["loss"]["low_pct"] < 10) == (1, "unverified", True)
    assert harness("check", "runs/latest", "--max-loss", "500%").returncode == 3


def test_a_workload_that_ignores_its_device_or_is_compiled_only_natively(harness):
    summary = compare(harness, ["local"], ["sets_the_default_device", "ignores_its_device", "compiled"])
    default, ignores, compiled = summary["cells"][1::2]
    assert [cell["status"] for cell in (default, ignores, compiled)] == ["ok", "bypassed", "unsupported"]
    assert "did not compute on vgpu:0" in ignores["cause"]
    assert "left it eager" in compiled["cause"]


def test_native_with_the_layer_under_it_is_no_baseline(harness, library):
    harness.env["LD_PRELOAD"] = library
    summary = compare(harness, [f"{product(harness, 'none', env={'LD_PRELOAD': library})}:ngpu"], ["steady"])
    assert [(cell["status"], cell["loss"]) for cell in summary["cells"]] == [("bypassed", None), ("failed", None)]


def test_a_link_that_misses_its_delay_is_off_target(harness):
    # The one fake here: a delay line that puts the whole RTT on each direction.
    harness.write(
        "sitecustomize.py",
        "import sys\n"
        "if any(word.startswith('harness.agent.network') for word in sys.orig_argv):\n"
        "    from harness.agent.network.delay_line import Shared\n"
        "    Shared.shape = lambda self, link: setattr(self, 'one_way_s', link.rtt_s)\n",
    )
    harness.env["PYTHONPATH"] = str(harness.folder)
    cell = compare(harness, ["cross-az"], ["steady"], "--shaper", "relay")["cells"][1]
    assert cell["status"] == "off-target"
    assert "ms of RTT, not 2 ms" in cell["cause"]


def test_one_scenarios_environment_never_reaches_another(harness):
    sets_it = product(harness, "none", env={"TEST_ONLY_FOR_OTHERS": "1"})
    summary = compare(harness, [f"{sets_it}:ngpu", "control"], ["reads_its_environment"])
    assert [cell["status"] for cell in summary["cells"]] == ["ok", "wrong-output", "ok"]


def test_a_model_too_big_to_share_runs_one_scenario_at_a_time(harness):
    summary = compare(harness, ["control"], ["too_big_to_share"])
    assert causes(summary) == {}
    assert [caution["kind"] for caution in summary["cautions"]] == ["unchecked", "crowded"]


def test_a_product_that_cannot_train_is_unsupported(harness):
    file = product(harness, "none", trains=False)
    flags = ("--vgpu", file, "--scenarios", "ngpu", "--models", "train-bert", "--device", "cpu", *ONE_ROUND)
    assert [cell["status"] for cell in harness.summary("compare", *flags)["cells"]] == ["ok", "unsupported"]


def test_secrets_stay_out_of_results_and_logs(harness):
    harness.env["MY_API_KEY"] = "hunter2-in-the-environment"
    file = product(harness, "leak", env={"ACME_TOKEN": "{token_of_acme}"})
    harness.write(file, '[vars]\ntoken_of_acme = "unset"\n' + (harness.folder / file).read_text())
    summary = compare(harness, [f"{file}:ngpu"], ["fragile"], "--set", "leak.token_of_acme={it's hunter2}")
    assert summary["cells"][1]["cause"] == "RuntimeError: denied [redacted] and [redacted]"
    saved = [path.read_text() for path in (harness.folder / "runs/latest").rglob("*.*")]
    assert len(saved) == 4
    assert "hunter2" not in "".join(saved) + str(summary)
