from pathlib import Path

import pytest
from msgspec.structs import replace

from harness.plan.model import Proof
from harness.results.records import Fault
from tests.support.in_process import DATA, UPSTREAM
from tests.support.made_runs import make_run, save

LOSSES = {"a": {"local": 5, "cross-az": 40}, "b": {"local": 15, "cross-az": 60}}


def limits(*items):
    return [word for item in items for word in ("--max-loss", item)]


def results(output):
    rows = [[cell.strip() for cell in line.split("|")[1:4]] for line in output.splitlines() if line[:2] == "| "]
    return {(scenario, model): result for result, scenario, model in rows if result != "Result"}


@pytest.mark.parametrize(
    ("items", "code"),
    [
        (["70%"], 0),
        (["local=20%"], 0),
        (["20%", "Cross AZ=70%"], 0),
        (["cross-az=70%", "12%"], 1),
        (["local=15%"], 3),
        (["local=15%", "cross-az=50%"], 1),
    ],
)
def test_the_intervals_decide(cli, items, code):
    assert cli("check", cli.run("run", LOSSES), *limits(*items)).code == code


def test_the_summary_judges_the_average_and_each_model_with_failures_first(cli):
    output = cli("check", cli.run("run", LOSSES), *limits("local=10%")).out
    assert output.startswith("## The vGPU overhead gate failed\n\n3 checks: 1 failed, 1 inconclusive, 1 passed.")
    assert list(results(output).items()) == [
        (("Local", "b"), "FAIL"),
        (("Local", "Average of 2"), "INCONCLUSIVE"),
        (("Local", "a"), "pass"),
    ]
    assert "No limit was set for Cross AZ." in output


def test_a_cell_that_failed_a_proof_fails_the_gate_in_any_scenario(cli, tmp_path):
    run = make_run(LOSSES)
    run.rounds[0].samples[2].evidence.libraries = []
    result = cli("check", save(run, tmp_path / "run"), *limits("local=99%"))
    assert result.code == 1
    assert "FAIL: Cross AZ, a: bypassed: libacme.so is not mapped" in result.out


def with_layer(run, **changes):
    native, *others = run.header.plan.scenarios
    changed = (replace(each, layer=replace(each.layer, **changes)) for each in others)
    run.header.plan = replace(run.header.plan, scenarios=(native, *changed))
    return run


def test_a_product_whose_steady_state_was_not_checked_can_fail_but_not_pass(cli):
    run = save(with_layer(make_run(LOSSES), is_steady=False), Path("run"))
    result = cli("check", run, *limits("99%"))
    assert (result.code, "INCONCLUSIVE: Steady state was not checked" in result.out) == (3, True)
    assert set(results(result.out).values()) == {"INCONCLUSIVE"}
    assert cli("check", run, *limits("10%")).code == 1


def test_a_layer_that_nothing_proves_keeps_its_figure_and_does_not_pass(cli):
    unproven = save(with_layer(make_run(LOSSES), proof=Proof()), Path("unproven"))
    cell = cli.cells(unproven)["a", "local"]
    assert (cell["status"], round(float(cell["loss_pct"]))) == ("unverified", 5)
    assert "(unverified)" in cli("report", unproven).out
    result = cli("check", unproven, *limits("99%"))
    assert (result.code, "only_a_setting" in result.out) == (3, True)
    declared = save(with_layer(make_run(LOSSES), proof=Proof(only_a_setting=True)), Path("declared"))
    assert cli("check", declared, *limits("99%")).code == 0


def test_a_measured_loss_with_no_interval_is_inconclusive(cli):
    few, apart = cli.run("few", LOSSES, rounds=4), cli.run("apart", {"a": {}, "b": {}}, seed=1)
    for sources, limit in [([few], "99%"), ([few], "1%"), ([f"native={apart}", f"local={few}"], "99%")]:
        result = cli("check", *sources, *limits(limit))
        assert (result.code, "have no interval" in result.out) == (3, True)
    assert cli("check", cli.run("whole", LOSSES), "--baseline", few, "--max-growth", "99%").code == 3


def test_another_tools_figure_decides_and_the_output_says_so(cli):
    exact = cli.write("t.csv", "Model,Native,Local\na,1.0 s,1.1 s\n")
    for source, limit, code in [(exact, "10%", 0), (UPSTREAM, "5%", 1)]:
        result = cli("check", source, *limits(limit))
        assert (result.code, "judged by the figure alone" in result.out) == (code, True)
    assert cli("check", DATA / "tensorfusion-readme.md", *limits("ngpu=5%")).code == 0


def test_a_baseline_must_have_had_the_same_limits(cli):
    def run(name, **changes):
        return save(with_layer(make_run(LOSSES, seed=len(name)), **changes), Path(name))

    throttled, free = run("throttled", limits="30% SM"), run("free", limits="100% SM")
    assert "has 100% SM, and in the baseline 30% SM" in cli.refusal("check", free, "--baseline", throttled)
    old = run("old", vars={"share": "30", "home": "/opt/v1"})
    assert cli("check", run("moved", vars={"share": "30", "home": "/opt/v2"}), "--baseline", old).code == 0
    result = cli("check", run("raised", vars={"share": "100", "home": "/opt/v1"}), "--baseline", old)
    assert (result.code, "had another \\`share\\` in the baseline" in result.out) == (3, True)


def test_shards_are_gated_together(cli):
    shards = cli.run("one", LOSSES), cli.run("two", {"c": {"local": 40}})
    assert results(cli("check", *shards, *limits("local=30%")).out)["Local", "Average of 3"] == "pass"
    result = cli("check", *shards, *limits("cross-az=99%"))
    assert (result.code, "INCONCLUSIVE: Cross AZ, c: not measured." in result.out) == (3, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "no limit to check"),
        (["run", *limits("crossaz=5%", "lcal=5%")], "did you mean local"),
        (["run", *limits("native=5%")], "unknown scenario"),
        (["run", *limits("=5%")], "unknown scenario"),
        (["run", *limits("local=5")], "percent sign"),
        (["run", *limits("local=5%", "Local=50%")], "two limits"),
        (["run", *limits("5%"), "--max-growth", "5%"], "add --baseline"),
        (["native-only", *limits("5%")], "only native"),
        (["run", "--baseline", "native-only"], "none of these models under these scenarios"),
        (["run", "--baseline", "small"], "another size"),
        (["run", "--baseline", "fp32"], "another dtype"),
    ],
)
def test_a_gate_that_would_check_nothing_or_the_wrong_thing_is_refused(cli, arguments, cause):
    cli.run("run", LOSSES, rounds=1), cli.run("native-only", {"a": {}}, rounds=1)
    cli.run("small", LOSSES, size="small", rounds=1), cli.run("fp32", LOSSES, dtype="fp32", rounds=1)
    assert cause in cli.refusal("check", *arguments)


def test_an_unfinished_run_never_passes(cli):
    for rounds in (0, 6):
        result = cli("check", cli.run(f"run{rounds}", LOSSES, finished=False, rounds=rounds), *limits("99%"))
        assert (result.code, "is unfinished" in result.out) == (3, True)
    assert cli("check", cli.run("whole", LOSSES), "--baseline", "run6").code == 3


@pytest.mark.parametrize(
    ("loss", "growth", "code"), [(100, "5%", 0), (50, "5%", 0), (110, "5%", 3), (120, "5%", 1), (120, "15%", 0)]
)
def test_growth_is_judged_on_the_ratio_so_a_slower_day_cancels(cli, loss, growth, code):
    cli.run("base", {"a": {"local": 100}}), cli.run("now", {"a": {"local": loss}}, native_ms=8.0, seed=1)
    assert cli("check", "now", "--baseline", "base", "--max-growth", growth).code == code


def test_noise_in_the_baseline_counts_too(cli):
    cli.run("base", LOSSES, spread=0.2), cli.run("now", LOSSES, seed=1)
    assert cli("check", "now", "--baseline", "base").code == 3


def test_models_that_one_side_lacks_are_inconclusive_and_stay_out_of_the_average(cli):
    cli.run("ab", LOSSES), cli.run("c", {"c": {"local": 900}}), cli.run("now", LOSSES, seed=1)
    cli.run("failed", {"c": {"local": Fault("failed", "boom")}})
    for arguments, reason in [
        (["now", "c", "--baseline", "ab"], "the baseline has no loss for it"),
        (["now", "c", "--baseline", "ab", "--baseline", "failed"], "the baseline has no loss for it"),
        (["now", "--baseline", "ab", "--baseline", "c"], "only the baseline has it"),
    ]:
        result = cli("check", *arguments)
        assert (result.code, f"Local, c: {reason}" in result.out) == (3, True)
        assert results(result.out)["Local", "Average of 2"] == "pass"


def test_doubts_about_a_baseline_are_said(cli):
    result = cli("check", cli.run("run", LOSSES, spread=0.2), "--baseline", "run")
    assert (result.code, "the very same samples" in result.out) == (0, True)
    result = cli(
        "check", cli.run("fewer", {"a": {"local": 5}, "b": {"local": 15}}), "--baseline", cli.run("all", LOSSES)
    )
    assert (result.code, "Only the baseline has cross-az" in result.out) == (0, True)
    assert "different versions" in cli("check", "run", "--baseline", cli.run("old", LOSSES, torch="2.0")).out
