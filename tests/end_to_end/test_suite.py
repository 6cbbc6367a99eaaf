import csv
import io
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from harness.plan.catalogue import GROUPS
from harness.results.store import load_run
from tests.support.cli import ONE_ROUND, REPOSITORY, causes, workload
from tests.support.needs import need_module

ON_CPU = ("--device", "cpu", *ONE_ROUND)
UPSTREAM_HEADER = (
    "Model|Native|NGPU Mode|Loss(NGPU)|Local|Loss(Local)|Same AZ|Loss(Same AZ)|Cross AZ|Loss(Cross AZ)".split("|")  # noqa: SIM905
)


def table_rows(markdown):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines() if line.startswith("| ")]


def outputs_by_scenario(folder):
    outputs = {}
    for sample in load_run(folder).rounds[0].samples:
        outputs.setdefault(sample.scenario, []).append(sample.loaded.outputs)
    return outputs


def test_the_eleven_models_under_five_scenarios(harness):
    result = harness("compare", "--scenarios", "native,ngpu,local,same-az,cross-az", *ON_CPU)
    assert result.returncode == 0, result.stdout + result.stderr
    header, *rows = table_rows(result.stdout)
    assert header == UPSTREAM_HEADER
    assert [row[0] for row in rows] == [*GROUPS["suite"], "**Average Loss**", "**Geometric Mean Loss**"]
    assert re.match(r"Product: builtin \(.*no vendor's result\)\. Device: CPU, no GPU .* Size: small", result.stdout)
    assert re.search(r"Shaper: \w+\. Measured RTT: .*Cross AZ 2\.\d\d ms", result.stdout)
    assert "Round 1: hf_Bert" in result.stderr

    # On a CPU the same kernels give the same bits.
    outputs = outputs_by_scenario(harness.folder / "runs/latest")
    assert all(own == outputs["native"] for own in outputs.values())

    assert harness("report", "runs/latest").stdout == result.stdout
    cells = list(csv.DictReader(io.StringIO(harness("report", "runs/latest", "--format", "csv").stdout)))
    assert len(cells) == 55
    native, *_, cross_az = (cell for cell in cells if cell["workload"] == "basic_gnn_gcn")
    assert abs(100 * (float(cross_az["time_ms"]) / float(native["time_ms"]) - 1) - float(cross_az["loss_pct"])) < 0.01
    # It reads a mask back in each of its three layers, and the step ends with one more wait.
    assert float(cross_az["time_ms"]) > 4 * 2


def test_the_eleven_models_under_no_grad_and_rgpu_with_a_cpu_server(harness):
    need_module("rgpu")
    summary = harness.summary("compare", "--scenarios", "builtin:local,rgpu:same-az", *ON_CPU)
    assert summary["grad_mode"] == "no_grad"
    assert causes(summary) == {}
    assert [column["label"] for column in summary["columns"]] == ["Native", "builtin Local", "rgpu Same AZ"]
    outputs = outputs_by_scenario(harness.folder / "runs/latest")
    assert outputs["builtin:local"] == outputs["native"]


def test_rgpu_without_its_device_is_bypassed(harness):
    need_module("rgpu")
    text = (REPOSITORY / "scenarios/products/rgpu.toml").read_text().replace('device = "rgpu"', "")
    flags = ("--vgpu", harness.write("rgpu.toml", text), "--scenarios", "same-az", "--models", workload("steady"))
    assert harness.summary("compare", *flags, *ON_CPU)["cells"][1]["status"] == "bypassed"


def test_the_other_workloads_through_the_built_in_product(harness):
    for module in ("diffusers", "mlperf_loadgen", "torchaudio"):
        need_module(module)
    # torchaudio's compiled part does not load beside every torch. The model is plain Python, so it is linked alone.
    models = harness.folder / "only_tacotron/torchaudio/models"
    models.mkdir(parents=True)
    (models / "__init__.py").symlink_to(Path(find_spec("torchaudio").origin).parent / "models/tacotron2.py")
    (models.parent / "__init__.py").touch()
    harness.env["PYTHONPATH"] = str(models.parents[1])

    example = f"{REPOSITORY}/examples/classify.py:build"
    result = harness(
        "compare", "--scenarios", "local", "--models", f"more,llm,probes,train-bert,bert-qa,{example}", *ON_CPU
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.findall(r"Warning: (\S+) changes", result.stdout) == []

    rows = table_rows(result.stdout)
    header, native, _ = rows[-3:]
    assert header == ["Mode", "Time", "Loss"]
    assert "bert-qa" not in [row[0] for row in rows]
    logs = sorted((harness.folder / "runs/latest/logs/native").glob("*summary.txt"))
    p90s = [int(re.search(r"90.00 percentile latency \(ns\) *: (\d+)", log.read_text())[1]) for log in logs]
    assert len(p90s) == 2
    assert abs(float(native[1].removesuffix(" ms")) / (sum(p90s) / 2e6) - 1) < 1e-3


def test_a_hugging_face_folder_runs_with_its_own_weights(harness):
    save = (
        "import torch, transformers as t; "
        "model = t.GPT2LMHeadModel(t.GPT2Config(n_layer=1, n_embd=16, n_head=2, n_positions=20, vocab_size=50)); "
        "torch.nn.init.zeros_(model.lm_head.weight); model.save_pretrained('tiny')"
    )
    subprocess.run([sys.executable, "-c", save], cwd=harness.folder, check=True, capture_output=True)
    too_long = harness("compare", "--models", "hf:tiny@1x21", *ON_CPU)
    assert (too_long.returncode, "at most 20 tokens" in too_long.stderr) == (2, True)

    summary = harness.summary(
        "compare", "--scenarios", "same-az", "--models", "hf:tiny@3x7", "--dtype", "bf16", *ON_CPU
    )
    assert causes(summary) == {}
    (logits,) = outputs_by_scenario(harness.folder / "runs/latest")["same-az"][0][0]
    assert (logits.shape, logits.dtype, logits.norm) == ((3, 7, 50), "bfloat16", 0)
