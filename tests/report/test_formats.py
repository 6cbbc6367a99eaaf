import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from harness.report.formats import renderer
from tests.support.simulation import TRUE_RATIOS, Noise, SimulatedAgent, complete, empty_run

SUMMARY = complete(empty_run(models=["model0", "model5"]), SimulatedAgent(Noise(spread=0.01), 1))
HOSTILE = st.text("a_ *|`\\<>&[]()!#~$=-:1.é", min_size=1).map(lambda text: f"{text.strip()}x")


def render(name, summary=SUMMARY):
    return renderer(name)(summary)


def renamed(name):
    def new(old):
        return name if old == "model0" else old

    return replace(
        SUMMARY,
        workloads=list(map(new, SUMMARY.workloads)),
        cells=[replace(cell, workload=new(cell.workload)) for cell in SUMMARY.cells],
    )


def test_a_loss_that_cannot_be_told_from_zero_is_marked():
    assert TRUE_RATIOS["model0"] == 1
    rows = {line.split()[1]: line for line in render("md").splitlines() if line.startswith("| model")}
    assert "≈0" in rows["model0"]
    assert "≈0" not in rows["model5"]
    assert "≈0: cannot be told from zero" in render("md")


@given(HOSTILE)
def test_a_name_stays_text_in_markdown(name):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render("md", renamed(name)))
    cell = next(tokens[index + 1] for index, token in enumerate(tokens) if token.type == "td_open")
    assert [(part.type, part.content) for part in cell.children] == [("text", name)]


@pytest.mark.parametrize("name", ["=1+1", "+cmd", "@SUM(A1)", "-2+3"])
def test_a_name_is_no_formula_in_a_spreadsheet(name):
    assert next(csv.DictReader(io.StringIO(render("csv", renamed(name)))))["workload"] == f"'{name}"


def test_csv_has_the_promised_columns_and_leaves_the_unknown_empty():
    native, product, *_ = csv.DictReader(io.StringIO(render("csv")))
    promised = "workload,product,scenario,status,metric,statistic,time_ms,loss_pct,loss_low_pct,loss_high_pct,rtt_ms"
    assert ",".join(native).startswith(promised + ",added_rtt_ms")
    assert {"startup_s", "load_s", "first_step_s", "p50_ms", "p90_ms", "p99_ms"} < native.keys()
    assert native["loss_pct"] == product["rtt_ms"] == product["energy_per_step_j"] == ""
    assert float(product["loss_low_pct"]) == pytest.approx(
        json.loads(render("json"))["cells"][1]["loss"]["low_pct"], abs=1e-6
    )
