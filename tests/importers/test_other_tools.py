import json
import re
import time
from pathlib import Path

import pytest

from tests.support.in_process import DATA
from tests.support.needs import need_module


def pytest_benchmark(cli, name, edit=None):
    document = json.loads((DATA / "pytest-benchmark.json").read_text())
    if edit:
        edit(document["benchmarks"])
    return cli.write(name, json.dumps(document))


def userbenchmark(cli, name, metrics, card="NVIDIA A100"):
    environ = {"pytorch_git_version": "abc", "pytorch_version": "2.7.0", "device": card}
    return cli.write(name, json.dumps({"name": "test_bench", "environ": environ, "metrics": metrics}, indent=4))


def key(model, test="eval", device="cuda", bs=None, metric="latencies"):
    return f"model={model}, test={test}, device={device}, bs={bs}, extra_args=[], metric={metric}"


def test_pytest_benchmark_gives_means_without_torchbenchs_own_tests(cli):
    def slower(benchmarks):
        benchmarks[0]["stats"]["mean"] *= 1.5
        benchmarks.append(benchmarks[0] | {"name": "test_eval[hf_Bert-cpu]"})

    sources = f"native={pytest_benchmark(cli, 'a.json')}", f"Same AZ={pytest_benchmark(cli, 'b.json', slower)}"
    cells = cli.cells(*sources)
    assert {name: cell["loss_pct"] for name, cell in cells.items() if name[1] == "same-az"} == {
        ("hf_Bert", "same-az"): "50.0",
        ("llama", "same-az"): "0.0",
    }
    assert cells["hf_Bert", "native"]["time_ms"] == "2.06905"
    assert {cell["cause"] for cell in cells.values()} == {""}
    assert "b.json: Left out 1 CPU test(s)" in cli("report", *sources).out


def test_cpu_tests_do_not_stand_in_for_gpu_tests_that_failed(cli):
    def on_the_cpu(benchmarks):
        for each in benchmarks:
            each["name"] = each["name"].replace("-cuda", "-cpu")

    sources = f"native={pytest_benchmark(cli, 'a.json')}", f"local={pytest_benchmark(cli, 'b.json', on_the_cpu)}"
    assert "another device: a.json has cuda, and b.json has cpu" in cli.refusal("report", *sources)


@pytest.mark.parametrize(
    ("fact", "cause"), [({"precision": "fp32"}, "another dtype"), ({"batch_size": 8}, "batch size 8")]
)
def test_another_precision_or_batch_is_refused(cli, fact, cause):
    other = pytest_benchmark(cli, "b.json", lambda benchmarks: benchmarks[0]["extra_info"].update(fact))
    assert cause in cli.refusal("report", f"native={pytest_benchmark(cli, 'a.json')}", f"local={other}")


def test_a_userbenchmark_gives_medians_and_keeps_its_failures(cli):
    native = {key("a"): 4, key("a", metric="gpu_peak_mem"): 9, key("a", "train"): 10, key("b"): 2, key("c"): 2}
    slower = {key("a"): 5, key("a", "train"): 20, key("b"): "CUDA out of memory", key("c"): float("nan")}
    sources = f"native={userbenchmark(cli, 'a.json', native)}", f"local={userbenchmark(cli, 'b.json', slower, 'T4')}"
    cells = {model: cell for (model, scenario), cell in cli.cells(*sources).items() if scenario == "local"}
    assert {model: cell["loss_pct"] for model, cell in cells.items()} == {
        "a": "25.0",
        "a (train)": "100.0",
        "b": "",
        "c": "",
    }
    assert (cells["a"]["statistic"], cells["b"]["cause"]) == ("median", "the file gives 'CUDA out of memory'")
    assert "different hardware (device: NVIDIA A100 and T4)" in cli("report", *sources).out
    assert cli("check", *sources, "--max-loss", "500%").code == 1


def test_the_nightly_names_and_several_batch_sizes(cli):
    nightly = {"test_eval[hf_Bert-cuda-eager]_latency": 3, "test_eval[hf_Bert-cuda-eager]_gmem": 1, "v3_score": 1000}
    assert list(cli.cells(f"native={userbenchmark(cli, 'a.json', nightly)}")) == [("hf_Bert", "native")]
    batches = userbenchmark(cli, "b.json", {key("a", bs=1): 1, key("a", bs=8): 5})
    assert [name[:7] for name, _ in cli.cells(f"native={batches}")] == ["a (bs=1", "a (bs=8"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((DATA / "pytest-benchmark.json").read_text()[:900], "cut off"),
        ('{"benchmarks": [{"name": "x"}]}', "missing required field `stats`"),
        ('{"metrics": {"score": 1}}', "no model's latency"),
        ('{"cells": []}', "give the run's folder"),
        ("[1]", "neither"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_other_json_is_refused(cli, content, cause):
    assert cause in cli.refusal("report", f"native={cli.write('a.json', content)}")


def test_a_huge_file_is_refused_unread(cli):
    with Path("huge.json").open("wb") as file:
        file.truncate(1 << 36)
    assert "over the limit of 64 MiB" in cli.refusal("report", "huge.json")


def test_two_tools_are_not_compared(cli):
    sources = f"native={pytest_benchmark(cli, 'a.json')}", f"local={userbenchmark(cli, 'b.json', {key('llama'): 1})}"
    assert "another tool" in cli.refusal("report", *sources)


def run_loadgen(folder, scenario="SingleStream", delay_s=0.0, queries=700, mode="PerformanceOnly"):
    need_module("mlperf_loadgen")
    import mlperf_loadgen as loadgen

    settings, logging = loadgen.TestSettings(), loadgen.LogSettings()
    settings.scenario, settings.mode = getattr(loadgen.TestScenario, scenario), getattr(loadgen.TestMode, mode)
    settings.min_duration_ms, settings.min_query_count = 0, queries
    settings.server_target_qps, settings.server_target_latency_ns = 20_000, 10**11
    Path(folder).mkdir()
    logging.log_output.outdir, logging.enable_trace = folder, False

    def issue(samples):
        time.sleep(delay_s)
        loadgen.QuerySamplesComplete([loadgen.QuerySampleResponse(sample.id, 0, 0) for sample in samples])

    system, library = loadgen.ConstructSUT(issue, lambda: None), loadgen.ConstructQSL(8, 8, len, len)
    loadgen.StartTestWithLogSettings(system, library, settings, logging, "no-audit.config")
    loadgen.DestroyQSL(library)
    loadgen.DestroySUT(system)
    return Path(folder, "mlperf_log_summary.txt"), Path(folder, "mlperf_log_detail.txt")


@pytest.mark.parametrize(
    ("scenario", "label"),
    [
        ("SingleStream", "90.0th percentile latency"),
        ("MultiStream", "99.0th percentile latency"),
        ("Server", "99.00 percentile latency"),
        ("Offline", "Samples per second"),
    ],
)
def test_loadgens_summary_detail_and_folder_give_its_figure(cli, scenario, label):
    summary, detail = run_loadgen("logs", scenario)
    printed = float(re.search(rf"{label}.*: (\S+)", summary.read_text())[1])
    for source in (summary, detail, "logs"):
        (cell,) = cli.cells(f"native={source}").values()
        expected = 1e3 / printed if scenario == "Offline" else printed / 1e6
        assert float(cell["time_ms"]) == pytest.approx(expected, abs=1e-6)


def test_two_loadgen_tests_give_a_loss_unless_one_is_invalid(cli):
    run_loadgen("a", queries=100), run_loadgen("b", delay_s=0.0005, queries=100), run_loadgen("short", queries=5)
    native, local, invalid = cli.cells("native=a", "local=b", "same-az=short").values()
    ratio = float(local["time_ms"]) / float(native["time_ms"])
    assert 1 + float(local["loss_pct"]) / 100 == pytest.approx(ratio, rel=1e-4)
    assert (invalid["loss_pct"], invalid["cause"]) == ("", "LoadGen calls the test INVALID")
    assert "This is not an MLPerf result" in cli("report", "native=a", "local=b").out


def test_a_loadgen_log_that_is_cut_off_doubled_or_of_accuracy_is_refused(cli):
    for log in run_loadgen("whole", queries=100):
        text = log.read_text()
        cut = text[: text.index("90.00") + 38]
        assert "cut off" in cli.refusal("report", f"native={cli.write('cut.txt', cut)}")
        assert "several tests" in cli.refusal("report", f"native={cli.write('two.txt', text * 2)}")
    for log in run_loadgen("accuracy", mode="AccuracyOnly"):
        assert "from an accuracy test" in cli.refusal("report", f"native={log}")
