"""Runs of `share` in every kind of report, and in the gate."""

import pytest

import harness as api
from tests.support.made_runs import make_run, save
from tests.support.shared_card import HEAVY, LIGHT, SharedCard, share, tenants_run

CONTRACT = ["tenant", "share_pct", "achieved_share_pct", "alone_loss_pct", "total_throughput", "fairness"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("runs"), {}
    for name, models, shares in [
        ("two", [LIGHT, HEAVY], (70, 30)),
        ("again", [LIGHT, HEAVY], (70, 30)),
        ("three", [LIGHT, HEAVY, HEAVY], None),
        ("other", [LIGHT, "model4"], (70, 30)),
    ]:
        share(run := tenants_run(models, shares), SharedCard(len(made)))
        made[name] = save(run, folder / name)
    return made | {"single": save(make_run({LIGHT: {"product": 5}}), folder / "single")}


def test_the_frame_has_a_row_for_each_figure(runs):
    frame = api.load(runs["two"]).set_index(["scenario", "workload", "statistic"])
    assert frame.loc["product", HEAVY, "mean"][CONTRACT].tolist() == pytest.approx(
        [2, 30, 45.5, 10, 0.91, 0.862], rel=0.05
    )
    assert frame.loc["native", LIGHT, "p99"]["loss_pct"] == pytest.approx(100, abs=3)
    assert frame.loc["native", LIGHT, "p99"]["time_ms"] > frame.loc["native", LIGHT, "mean"]["time_ms"]


def test_too_few_steps_give_no_p99_anywhere(runs):
    frame = api.load(runs["three"]).query("tenant == 2")
    assert frame["steps"].max() < 400
    assert set(frame["statistic"]) == {"mean"} and frame["p99_ms"].isna().all()
    assert "A p99 takes 400 steps" in api.render(runs["three"])


def test_runs_with_more_tenants_give_a_plot_and_keep_their_own_tables(runs):
    assert api.plots(runs["two"], runs["again"]).keys() == {"loss", "steps", "throughput"}
    assert "Tenants" in api.plots(runs["three"], runs["two"])["tenants"]
    assert api.render(runs["three"], runs["two"]).count("Total throughput**") == 2
    assert api.load(runs["three"], runs["two"]).groupby("tenants")["total_throughput"].max().tolist() == pytest.approx(
        [1, 1], rel=0.01
    )
    assert "against the number of tenants" in api.render(runs["three"], runs["two"], format="html")


def test_a_readme_gets_the_table_and_its_plot(runs, harness):
    harness.write("README.md", "<!-- harness:results -->\n<!-- /harness:results -->\n")
    assert harness("report", runs["two"], "--readme", "README.md").returncode == 0
    assert "| **Fairness**" in (harness.folder / "README.md").read_text()
    assert [path.name for path in harness.folder.glob("plots/*")] == ["readme-throughput.svg"]
    assert harness("report", runs["two"], "--readme", "README.md", "--check").returncode == 0


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--max-loss 130%", 0),
        ("--max-loss 110%", 1),
        ("--max-loss 10% --max-loss product=130%", 0),
        ("--max-loss native=90%", 1),
        ("--baseline {again}", 0),
        ("--baseline {other}", 2),
        ("--baseline {three}", 2),
        ("--baseline {single}", 2),
    ],
)
def test_the_gate_judges_each_tenants_loss(runs, harness, flags, code):
    result = harness("check", runs["two"], *flags.format(**runs).split())
    assert result.returncode == code, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("sources", "message"),
    [("{two} {single}", "has no tenants"), ("{two} {two}", "same name"), ("native={two} a={again}", "without a name")],
)
def test_what_cannot_stand_beside_them_is_refused(runs, sources, message):
    with pytest.raises(api.UsageError, match=message):
        api.render(*sources.format(**runs).split())
