import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.analysis.summary import summarise
from harness.report.formats import renderer
from harness.results.records import Fault, Hosts
from tests.support.in_process import UPSTREAM
from tests.support.made_runs import UPSTREAMS, make_run, make_sweep, scenario

LOSSES = {"same": {"local": 0}, "slower": {"local": 50}}
HOSTILE = st.text("a_ *|`\\<>&[]()!#~$=-+:1.é", min_size=1).map(lambda text: f"{text.strip()}x")


def render(name, run=None):
    return renderer(name)(summarise(run or make_run(LOSSES)))


def table_lines(markdown):
    return [line for line in markdown.splitlines() if line.startswith("|")]


def test_a_loss_that_cannot_be_told_from_zero_is_marked():
    rows = {line.split()[1]: line for line in table_lines(render("md"))[2:]}
    assert "≈0" in rows["same"]
    assert "≈0" not in rows["slower"]
    assert "≈0: cannot be told from zero" in render("md")


@given(HOSTILE)
def test_a_name_or_message_stays_text_in_markdown(name):
    run = make_run({name: {"local": 5, name: Fault("failed", name)}}, rounds=1)
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render("md", run))
    *inlines, _command = (token.children for token in tokens if token.type == "inline")
    assert {part.type for parts in inlines for part in parts} <= {"text", "strong_open", "strong_close"}
    texts = ["".join(part.content for part in parts) for parts in inlines]
    assert texts.count(name) == 2
    assert any(text.startswith(f"failed: {name}, {name}: {name}.") for text in texts)


@pytest.mark.parametrize("title", ["# a", "1. a", "- a", "+ a", "---", "> a", "```", "<div>", "[a]: b"])
def test_a_heading_from_a_file_starts_no_markup_of_its_own(cli, title):
    report = cli("report", cli.write("t.csv", f"{title}\nMode,Time\nNative,1 s\nLocal,2 s\n")).out
    assert [part.content for part in MarkdownIt().parse(report)[4].children] == [title]


@pytest.mark.parametrize("name", ["=1+1", "+cmd", "@SUM(A1)", "-2+3", " =1", "\n=1", "\r=1"])
def test_a_name_is_no_formula_in_a_spreadsheet(name):
    _, cell = csv.DictReader(io.StringIO(render("csv", make_run({name: {"local": -5}}))))
    assert (cell["workload"], cell["loss_pct"][0]) == (f"'{name}", "-")


def test_a_carriage_return_in_a_name_starts_no_row():
    assert '"a\r=1"' in render("csv", make_run({"a\r=1": {"local": -5}}))


def test_csv_has_the_promised_columns_and_leaves_the_unknown_empty():
    native, product, *_ = csv.DictReader(io.StringIO(render("csv")))
    promised = "workload,product,scenario,status,metric,statistic,time_ms,loss_pct,loss_low_pct,loss_high_pct,rtt_ms"
    assert ",".join(native).startswith(promised + ",added_rtt_ms")
    assert {"startup_s", "load_s", "first_step_s", "p50_ms", "p90_ms", "p99_ms"} < native.keys()
    assert native["loss_pct"] == product["rtt_ms"] == product["energy_per_step_j"] == ""
    assert float(product["loss_low_pct"]) == pytest.approx(
        json.loads(render("json"))["cells"][1]["loss"]["low_pct"], abs=1e-6
    )


def test_json_keeps_a_runs_facts_at_its_top():
    summary = json.loads(render("json"))
    facts = {"device": "cuda:0", "size": "full", "finished": True, "rounds": 6, "elapsed_s": 180, "ci_width_pct": 2}
    assert summary.items() >= facts.items()
    assert summary.keys() >= {"products", "grad_mode", "machine", "started", "command", "workloads", "fits"}


def test_five_scenarios_stand_side_by_side_and_more_fit_a_terminal():
    five = table_lines(render("md", make_run({"a": dict.fromkeys(UPSTREAMS, 150)})))
    assert [line.count("|") for line in five] == [11] * 5 + [6] * 5
    assert max(map(len, five)) <= 150
    sweep = make_sweep({"basic_gnn_edgecnn": 1, "hf_distil_whisper": 60}, rtts_ms=range(12), spread=0.1)
    many = table_lines(render("md", sweep))
    assert max(map(len, many)) <= 120
    for cell in summarise(sweep).cells:
        assert not cell.loss or any(cell.workload in line and f"{cell.loss.pct:.2f}% [" in line for line in many)


def test_intervals_that_do_not_fit_beside_their_losses_follow_in_the_same_order():
    run = make_run({"a": dict(zip(UPSTREAMS, (10, 20, Fault("failed", "boom"), 40), strict=True))}, spread=0)
    rows = [[cell.strip() for cell in line.split("|")[2:-1]] for line in table_lines(render("md", run))]
    assert rows[2][2::2] == ["10.00%", "20.00%", "-", "40.00%"]
    assert rows[7] == rows[8] == ["[10.0, 10.0]", "[20.0, 20.0]", "-", "[40.0, 40.0]"]


def test_a_name_cannot_turn_its_row_around():
    assert "\u202e" not in render("md", make_run({"a\u202eb": {"local": 5}}))


def test_the_hosts_and_a_real_links_own_rtt_are_named():
    run = make_run({"a": {"far": 5}}, scenarios=[scenario("far", rtt_ms=2)])
    run.header.hosts = Hosts(client="ssh://cpu1", server="ssh://gpu1")
    for measured in run.rounds:
        measured.probes["far"].own_rtt_s = 0.00012
    assert "servers ran on ssh://gpu1, and the workers of scenarios with a link on ssh://cpu1" in render("md", run)
    assert "far 2.05 ms (0.12 ms the link's own, 2.00 ms added" in render("md", run)
    assert list(csv.DictReader(io.StringIO(render("csv", run))))[1]["own_rtt_ms"] == "0.12"


@pytest.mark.parametrize(
    "run", [make_run(LOSSES, rounds=0, finished=False), make_run({"a": {}})], ids=["empty", "native"]
)
def test_a_run_with_no_loss_still_has_a_page(run):
    assert ("No figure for 2 models" if len(run.header.plan.scenarios) > 1 else "Only native") in render("html", run)


def test_output_takes_its_format_from_the_suffix_and_spares_the_inputs(cli):
    assert cli("report", UPSTREAM, "--output", "new/page.html")[:2] == (0, "")
    assert "128.36%" in Path("new/page.html").read_text().partition("<!DOCTYPE html>")[2]
    cli.run("run", LOSSES), cli.write("t.csv", UPSTREAM.read_bytes())
    for source, output in [("t.csv", "./t.csv"), ("run", "run/run.json"), ("run", "run/rounds/001.json")]:
        assert "would overwrite an input" in cli.refusal("report", source, "--output", output)
    readme = cli.write("README.md", "<!-- harness:results -->\n<!-- /harness:results -->\n")
    assert "use --readme" in cli.refusal("report", "run", "--output", readme)
    assert "add --readme" in cli.refusal("report", "run", "--check")
