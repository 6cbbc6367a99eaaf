import json
import statistics
from pathlib import Path

import pytest
from msgspec.structs import replace

from harness.analysis.averages import change
from harness.analysis.merging import merge_shards
from harness.analysis.summary import summarise
from harness.plan.model import UserFunction, Workload
from harness.results.records import Fault
from tests.support.in_process import UPSTREAM
from tests.support.made_runs import make_run, make_sweep, save, scenario

FIRST, SECOND = {"a": {"local": 10}, "b": {"local": 20}}, {"c": {"local": 60}}


def test_shards_keep_their_cells_and_share_their_averages(cli):
    first, second = cli.run("one", FIRST), cli.run("two", SECOND | {"d": {"local": Fault("failed", "boom")}}, seed=1)
    assert cli.cells(first, second) == cli.cells(first) | cli.cells(second)
    merged = json.loads(cli("report", first, second, "--format", "json").out)
    arithmetic, geometric = (average["loss"] for average in merged["columns"][1]["averages"])
    assert arithmetic["low_pct"] < 30 < arithmetic["high_pct"] < 31
    assert geometric["low_pct"] < 100 * (1.1 * 1.2 * 1.6) ** (1 / 3) - 100 < geometric["high_pct"]
    assert (merged["size"], merged["started"], len(merged["sources"])) == ("full", None, 2)
    report = cli("report", first, second).out
    assert "boom. Log: two/logs/local.log" in report
    assert "Warning" not in report


def test_a_shard_with_few_rounds_leaves_the_average_without_an_interval():
    merged = merge_shards([summarise(make_run(FIRST)), summarise(make_run(SECOND, rounds=3))])
    assert [average.loss.low_pct for average in merged.columns[1].averages] == [None, None]
    assert merged.cells[1].loss.low_pct is not None


def test_intervals_across_runs_cover_the_truth_and_are_not_needlessly_wide():
    """The noisy shard has the fewest rounds, which is where pooled degrees of freedom would fall short."""
    averages, changes = [], []
    for seed in range(0, 900, 3):
        calm = summarise(make_run(FIRST, spread=0.01, rounds=12, seed=seed, steps=2))
        noisy, again = (summarise(make_run(SECOND, spread=0.1, rounds=5, seed=seed + n, steps=2)) for n in (1, 2))
        averages.append(merge_shards([calm, noisy]).columns[1].averages[0].loss)
        changes.append(change(noisy.cells[1].ratio, again.cells[1].ratio).loss())
    for losses, truth in ((averages, 30), (changes, 0)):
        assert 0.95 <= statistics.fmean(loss.low_pct <= truth <= loss.high_pct for loss in losses) < 0.995


def test_sweeps_merge_with_their_fits(cli):
    shards = save(make_sweep({"a": 1}), Path("one")), save(make_sweep({"b": 4}), Path("two"))
    cells = cli.cells(*shards)
    assert [round(float(cells[model, "rtt-2ms"]["round_trips"]), 1) for model in "ab"] == [1, 4]


def test_a_scenario_that_a_shard_lacks_is_shown_as_a_gap(cli):
    report = cli("report", cli.run("one", FIRST), cli.run("two", {"c": {"local": 60, "ngpu": 5}})).out
    assert "(1 of 3)" in report
    assert "The averages of NGPU Mode leave out a, b." in report


@pytest.mark.parametrize(
    ("losses", "options", "cause"),
    [
        (FIRST, {}, "one and two both hold a"),
        (SECOND, {"size": "small"}, "another size: one has full, and two has small"),
        (
            SECOND,
            {"scenarios": [scenario("local", product="other")]},
            "local has another product, limit, link or label",
        ),
        (SECOND, {"scenarios": [scenario("local", rtt_ms=5)]}, "local has another product, limit, link or label"),
    ],
)
def test_what_is_no_shard_of_the_same_comparison_is_refused(cli, losses, options, cause):
    assert cause in cli.refusal("report", cli.run("one", FIRST), cli.run("two", losses, **options))


def test_shards_may_differ_in_dtype_only_where_each_model_chose_its_own(cli):
    first, forced = cli.run("one", FIRST), make_run(SECOND, dtype="fp32")
    assert cli("report", first, save(forced, Path("own"))).code == 0
    forced.header.options = replace(forced.header.options, dtype="fp32")
    assert "another dtype" in cli.refusal("report", first, save(forced, Path("forced")))


def test_a_run_and_another_tools_table_are_not_averaged(cli):
    assert "another tool" in cli.refusal("report", cli.run("one", FIRST), UPSTREAM)


def test_other_hardware_and_versions_are_warned_of_in_every_format(cli):
    shards = cli.run("one", FIRST), cli.run("two", SECOND, gpu=False, torch="2.13.0")
    for shown in (cli("report", *shards).out, cli("report", *shards, "--format", "csv").err):
        assert "different hardware (device: NVIDIA H200 and Xeon)" in shown
        assert "different versions (torch: 2.11.0 and 2.13.0)" in shown


def test_runs_made_apart_are_labelled_and_have_no_interval(cli):
    cli.run("before", {"a": {}, "b": {}}, spread=0), cli.run("after", {"a": {}, "c": {}}, spread=0, native_ms=6.0)
    cells = cli.cells("vGPU=after", "native=before")
    assert list(cells) == [("a", "native"), ("a", "vgpu"), ("c", "vgpu"), ("b", "native")]
    fields = ("status", "loss_pct", "loss_low_pct", "interleaved")
    assert [cells["a", "vgpu"][name] for name in fields] == ["unverified", "20.0", "", "False"]
    assert cells["c", "vgpu"]["loss_pct"] == ""
    report = cli("report", "native=before", "vGPU=after").out
    assert "Not interleaved" in report
    assert "[" not in report


def test_a_named_run_gives_its_scenario_of_that_name_and_keeps_its_failures(cli):
    cli.run("before", {"a": {}, "b": {}}, spread=0, native_ms=2.5)
    cli.run("after", {"a": {"local": 10, "ngpu": 0}, "b": {"local": Fault("timeout", "hung")}}, spread=0)
    cells = cli.cells("native=before", "local=after", "mine=after#ngpu")
    assert (cells["a", "local"]["loss_pct"], cells["a", "mine"]["loss_pct"]) == ("120.0", "100.0")
    assert (cells["b", "local"]["status"], cells["b", "local"]["loss_pct"]) == ("timeout", "")
    assert "none is mine; choose one, as in mine=after#ngpu" in cli.refusal("report", "native=before", "mine=after")


def test_runs_made_apart_must_have_done_the_same_work(cli):
    def user_run(name, digest):
        run = make_run({"a": {}})
        run.header.plan = replace(
            run.header.plan,
            workloads=(Workload("a", None, UserFunction("a.py", "f", digest), identity={"file": digest}),),
        )
        return save(run, Path(name))

    cli.run("before", {"a": {}}), cli.run("fp32", {"a": {}}, dtype="fp32"), cli.run("other", {"z": {}})
    assert "another dtype for a" in cli.refusal("report", "native=before", "vgpu=fp32")
    assert "no model that native has" in cli.refusal("report", "native=before", "vgpu=other")
    assert "(its file)" in cli.refusal("report", f"native={user_run('x', 'aa')}", f"vgpu={user_run('y', 'bb')}")
    assert "no input is named native" in cli.refusal("report", "one=before", "two=other")
    assert "other has no name" in cli.refusal("report", "native=before", "other")


def test_a_path_that_exists_is_not_split(cli):
    assert cli.cells(cli.run("rtt=2ms#1", FIRST)) == cli.cells("rtt=2ms#1/run.json")
