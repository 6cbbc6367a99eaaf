import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from harness.importers.json_files import read_json
from harness.importers.readings import Unreadable
from tests.support.in_process import DATA

NATIVE, VGPU, AIPERF = (DATA / f"{name}.json" for name in ("vllm-native", "vllm-vgpu", "aiperf"))
MEASURES = [(metric, statistic) for metric in ("ttft", "tpot", "request_latency") for statistic in ("mean", "p99")]
MEASURES.append(("output_tokens", "mean"))


def edited(path, **changes):
    """A change to None removes the key."""
    document = json.loads(path.read_text()) | changes
    return json.dumps({key: value for key, value in document.items() if changes.get(key, key) is not None})


def beside(cli, path, **changes):
    return f"native={path}", f"vgpu={cli.write('vgpu.json', edited(path, **changes))}"


def aiperf_config(**changes):
    return json.loads(AIPERF.read_text())["input_config"] | changes


def test_vllm_gives_seven_figures_that_are_never_averaged(cli, figures):
    sources = f"native={NATIVE}", f"vgpu={VGPU}"
    rows = figures(*sources)
    assert [(row["metric"], row["statistic"]) for row in rows] == MEASURES
    assert [float(row["value"]) for row in rows] == [250, 375, 13.75, 20.625, 2000, 3000, 512]
    assert {(row["workload"], row["concurrency"], row["loss_pct"]) for row in rows} == {("example/model", "8", "25.0")}
    report = cli("report", *sources).out
    assert (report.count("25.00%"), "Average" in report) == (7, False)
    assert "512.0 tok/s" in cli("report", *sources, "--format", "html").out
    assert [cli("check", *sources, "--max-loss", limit).code for limit in ("24%", "26%")] == [1, 0]
    with pytest.warns(UserWarning, match="Not interleaved"):
        assert list(harness.load(*sources).loss_pct.dropna()) == pytest.approx([25] * 7)


def test_aiperf_gives_the_same_figures_in_its_own_units(cli, figures):
    native = json.loads(AIPERF.read_text())
    token, rate = native["inter_token_latency"], native["output_token_throughput"]
    slower = {"unit": "sec", "avg": token["avg"] * 1.5e-3, "p99": token["p99"] * 2e-3}
    rows = figures(
        *beside(cli, AIPERF, inter_token_latency=slower, output_token_throughput=rate | {"avg": rate["avg"] / 4})
    )
    assert [(row["metric"], row["statistic"]) for row in rows] == MEASURES
    assert [float(row["loss_pct"]) for row in rows] == [0, 0, 50, 100, 0, 0, 300]
    assert {(row["workload"], row["concurrency"]) for row in rows} == {("example", "4")}


def test_an_early_aiperf_states_its_model_and_its_load_elsewhere():
    config = {"endpoint": {"model_names": ["m"]}, "loadgen": {"concurrency": 2, "request_rate": 5.0}}
    found = read_json(edited(AIPERF, input_config=config, is_complete=None))
    assert found.readings[0].workload == "m, 5 requests/s at concurrency 2: TTFT, mean"


@pytest.mark.parametrize(
    ("path", "changes", "cause"),
    [
        (NATIVE, {"completed": 97, "failed": 3, "total_input_tokens": 9}, "3 of 100 requests failed"),
        (NATIVE, {"completed": 60, "failed": None}, "40 of 100 requests failed"),
        (NATIVE, {"completed": 0, "failed": 100, "mean_ttft_ms": 0}, "100 of 100 requests failed"),
        (NATIVE, {"mean_ttft_ms": 0}, "gives 0.0, which is no time"),
        (NATIVE, {"p99_tpot_ms": math.nan}, "gives nan, which is no time"),
        (NATIVE, {"output_throughput": math.inf}, "gives inf, which is no rate"),
        (AIPERF, json.loads((DATA / "aiperf-errors.json").read_text()), "4 of 20 requests failed"),
        (AIPERF, {"was_cancelled": True}, "was cancelled"),
        (AIPERF, {"is_complete": False, "incomplete_reason": "stalled"}, "is incomplete (stalled)"),
        (AIPERF, {"request_count": None}, "no request was completed"),
        (AIPERF, {"request_latency": {"unit": "ms", "avg": 1}}, "gives no figure"),
    ],
)
def test_a_failure_never_passes_the_gate(cli, path, changes, cause):
    sources = beside(cli, path, **changes)
    result = cli("check", *sources, "--max-loss", "900%")
    assert (result.code, cause in result.out) == (1, True)
    assert cli("check", "native=vgpu.json", f"vgpu={path}", "--max-loss", "90000%").code == 3


@pytest.mark.parametrize(
    ("path", "changes", "cause"),
    [
        (NATIVE, {"model_id": "other"}, "no model that native has"),
        (NATIVE, {"max_concurrency": 16}, "no model that native has"),
        (NATIVE, {"max_concurrency": None}, "no model that native has"),
        (NATIVE, {"request_rate": 4}, "no model that native has"),
        (NATIVE, {"num_prompts": 50, "completed": 50}, "its requests"),
        (NATIVE, {"total_input_tokens": 12800}, "its mean prompt length"),
        (NATIVE, {"total_output_tokens": 12000}, "its mean answer length"),
        (NATIVE, {"ramp_up_strategy": "linear"}, "its ramp"),
        (AIPERF, {"input_sequence_length": {"unit": "tokens", "avg": 32}}, "its mean prompt length"),
        (AIPERF, {"input_config": aiperf_config(phases=[{"concurrency": 4, "requests": 9}])}, "its load"),
        (AIPERF, {"input_config": aiperf_config(phases=[{"concurrency": 8}])}, "no model that native has"),
        (AIPERF, {"input_config": aiperf_config(endpoint={"type": "chat"})}, "its endpoint"),
        (AIPERF, {"input_config": aiperf_config(phases=[{}, {}])}, "mix 2 phases"),
        (AIPERF, {"request_latency": {"unit": "tokens/sec", "avg": 1}}, "its request_latency is in 'tokens/sec'"),
        (NATIVE, {"model_id": None}, "not as vllm bench serve writes it (Object missing required field `model_id`)"),
    ],
)
def test_other_work_is_refused(cli, path, changes, cause):
    assert cause in cli.refusal("report", *beside(cli, path, **changes))


def test_appended_results_are_rows_for_each_load(cli, figures):
    sources = [
        f"{name}={cli.write(f'{name}.json', '\n'.join(edited(path, max_concurrency=n) for n in (1, 8)))}"
        for name, path in (("native", NATIVE), ("vgpu", VGPU))
    ]
    assert [row["concurrency"] for row in figures(*sources)] == ["1"] * 7 + ["8"] * 7
    assert "2 tests of example/model" in cli.refusal("report", f"native={cli.write('a.json', NATIVE.read_text() * 2)}")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.data(), st.sampled_from([NATIVE, AIPERF]))
def test_a_damaged_file_is_refused_or_gives_only_finite_figures(data, path):
    key = data.draw(st.sampled_from(sorted(json.loads(path.read_text()))))
    odd = st.sampled_from([None, 0, -1, 10**400, math.inf, math.nan, "x", [], {}, True])
    value = data.draw(odd | st.fixed_dictionaries({"unit": st.just("ms"), "avg": odd}))
    try:
        readings = read_json(edited(path, **{key: value})).readings
    except Unreadable:
        return
    assert readings and all(isinstance(each.value, str) or 0 < each.value < math.inf for each in readings)
