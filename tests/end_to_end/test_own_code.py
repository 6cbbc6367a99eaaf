"""Users' workloads: each has its own process, and all that it returns is checked."""

import pytest

from harness.results.store import load_run
from tests.support.cli import ONE_ROUND, causes, statuses, workload
from tests.support.products import product

QUICK = ("--device", "cpu", *ONE_ROUND)
SLEEPER = """
import time, torch, model
def build(device):
    values = torch.ones(2).to(device)
    return lambda: (time.sleep(model.SECONDS), values + 1)[1]
"""


def test_a_row_cannot_change_another(harness):
    for name, seconds in (("a", 0.002), ("b", 0.02)):
        (harness.folder / name).mkdir()
        harness.write(f"{name}/model.py", f"SECONDS = {seconds}")
        harness.write(f"{name}/bench_{name}.py", SLEEPER)
    harness.write(
        "double.py", "import torch\ntorch.set_default_dtype(torch.float64)\nbuild = lambda _: lambda: torch.ones(2)"
    )
    harness.write("script.py", "import argparse\nargparse.ArgumentParser().error('no checkpoint')\nbuild = None")
    models = ["script.py:build", "double.py:build", workload("leaves_a_thread"), workload("sees_its_process")]
    models += ["a/bench_a.py:build", "b/bench_b.py:build"]
    summary = harness.summary("compare", "--scenarios", "native", "--models", ",".join(models), *QUICK)

    exits, double, *_, first, second = summary["cells"]
    assert [cell["status"] for cell in summary["cells"]] == ["failed", *["ok"] * 5]
    assert "sys.exit(2)" in exits["cause"]
    assert "float64" in double["evidence"]["Computed on"]
    assert (first["times"]["p50_ms"], second["times"]["p50_ms"]) == pytest.approx((2, 20), abs=1)
    assert first["identity"]["imported code"] != second["identity"]["imported code"]


def test_labels_are_compared_and_text_alone_is_an_output(harness):
    models = ("--models", workload("labels"), "--models", workload("text"))
    summary = harness.summary("compare", "--scenarios", "ngpu", *models, *QUICK)
    assert list(statuses(summary).values()) == ["ok", "wrong-output", "ok", "ok"]
    assert "a string or another plain value, is not native's" in causes(summary)["labels", "ngpu"]


def test_a_step_that_has_read_its_result_back_is_charged_no_further_round_trip(harness):
    far = harness.write("far.toml", 'mode = "remote"\n[link]\nrtt = "20ms"')
    models = f"{workload('gives_an_array')},{workload('reads_and_goes_on')}"
    summary = harness.summary("compare", "--scenarios", far, "--models", models, *QUICK)
    assert [round(cell["times"]["p50_ms"] / 20) for cell in summary["cells"][1::2]] == [1, 2]


def test_a_step_that_keeps_state_is_checked_at_the_same_step(harness):
    scenarios = f"{product(harness, 'late')}:ngpu,control"
    summary = harness.summary("compare", "--scenarios", scenarios, "--models", workload("counting"), *QUICK)
    assert list(statuses(summary).values()) == ["ok", "wrong-output", "ok"]
    assert causes(summary)["counting", "late:ngpu"].startswith("after the timed steps")
    samples = load_run(harness.folder / "runs/latest").rounds[0].samples
    assert len({tuple((turn.untimed_steps, len(turn.step_ns)) for turn in each.turns) for each in samples}) == 1
