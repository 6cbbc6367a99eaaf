import csv
import json
import os
import random
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from harness.analysis.summary import summarise
from harness.errors import UsageError
from harness.jobs.inputs import load_summary
from harness.report.formats import renderer
from harness.results.store import RunWriter, load_run, log_name
from tests.support.cli import REPOSITORY
from tests.support.made_runs import save
from tests.support.simulation import Noise, SimulatedAgent, complete, empty_run

RELEASED_FOLDER = REPOSITORY / "tests/results/released"
RELEASED = sorted(path.parent.name for path in RELEASED_FOLDER.glob("*/run.json"))


@pytest.fixture
def saved(tmp_path):
    run = empty_run(models=["model0"])
    complete(run, SimulatedAgent(Noise(), 0))
    with closing(RunWriter.create(tmp_path / "run", run.header)) as writer:
        for measured in run.rounds:
            writer.save_round(measured)
    assert load_run(writer.folder) == run
    return writer.folder


def test_a_run_is_never_overwritten(saved):
    before = load_run(saved)
    with pytest.raises(UsageError, match="already holds files"):
        RunWriter.create(saved, empty_run().header)
    assert load_run(saved) == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: (run / "rounds/005.json").unlink(), "cannot read .*005.json"),
        (lambda run: (run / "rounds/002.json").write_text('{"number": 2, "vis'), "002.json is cut off"),
        (lambda run: (run / "rounds/002.json").write_text('{"number": 1}'), "002.json holds round 1"),
        (lambda run: (run / "run.json").write_text('{"format_version": 99}'), "format 99, newer than 2; upgrade"),
    ],
)
def test_a_damaged_run_is_refused_and_not_half_read(saved, damage, message):
    damage(saved)
    with pytest.raises(UsageError, match=message):
        load_run(saved)


def test_a_run_of_the_first_release_opens_whole():
    summary = summarise(load_run(REPOSITORY / "tests/results/released/format-1"))
    assert (len(summary.cells), summary.all_ok, summary.rounds) == (24, True, 5)
    loss = summary.cells_by_name()["hf_Bert", "lupine:local"].loss
    # As that release printed it.
    assert f"{loss.pct:.2f}% [{loss.low_pct:.1f}, {loss.high_pct:.1f}]" == "47.32% [32.6, 63.7]"


def test_log_names_are_distinct_and_stay_in_the_folder():
    names = [log_name(scenario) for scenario in ("a:b", "a_b", "../b")]
    assert len(set(names)) == 3
    assert all(name.count("/") == 1 for name in names)


@pytest.mark.parametrize("folder", sorted(path.parent for path in REPOSITORY.glob("reports/*/run.json")), ids=str)
def test_a_published_run_still_opens_and_gives_its_published_table(folder):
    table = renderer("md")(summarise(load_run(folder), folder.relative_to(REPOSITORY)))
    assert table == folder.with_suffix(".md").read_text()


def edit(path, keys, value):
    document = parent = json.loads(path.read_text())
    for key in keys[:-1]:
        parent = parent[key]
    parent[keys[-1]] = value
    path.write_text(json.dumps(document))


STEPS = ("samples", 0, "turns", 0, "figures", 0, "values")


@pytest.mark.parametrize(
    ("file", "keys", "value", "message"),
    [
        ("run.json", ("plan", "scenarios"), [], "first scenario is not native"),
        ("run.json", ("plan", "workloads"), [], r"length >= 1 - at `\$.plan.workloads`"),
        ("rounds/002.json", STEPS, [0], r"002.json .*values\[0\]"),
        ("rounds/002.json", STEPS, [-5], r"002.json .*values\[0\]"),
        ("rounds/002.json", STEPS, [], r"002.json .*length >= 1"),
        ("rounds/002.json", ("samples", 0, "turns"), [], "no figure, or no evidence, for model0 under native"),
        ("rounds/002.json", ("samples", 0, "workload"), "other", "not in the run's plan"),
    ],
)
def test_a_run_that_was_edited_into_nonsense_is_refused(saved, file, keys, value, message):
    edit(saved / file, keys, value)
    with pytest.raises(UsageError, match=message):
        load_summary([saved])


def places_in(value, keys=()):
    """Of a list, only its first and last items."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, each in items:
        if not isinstance(key, int) or key in (0, len(value) - 1):
            yield (*keys, key)
            yield from places_in(each, (*keys, key))


@pytest.mark.parametrize("name", RELEASED)
@pytest.mark.parametrize("is_migrated", [False, True])
def test_no_single_edit_gives_a_traceback(tmp_path, name, is_migrated):
    released, folder, draw = RELEASED_FOLDER / name, tmp_path / "run", random.Random(name)
    save(load_run(released), folder) if is_migrated else shutil.copytree(released, folder)
    refusals = 0
    for path in (folder / "run.json", folder / "rounds/001.json"):
        original = path.read_text()
        for keys in draw.choices(list(places_in(json.loads(original))), k=int(os.environ.get("EDITS", "25"))):
            edit(path, keys, draw.choice([None, 0, -5, 1e308, 10**18, "", "x", [], {}]))
            try:
                summary = load_summary([folder])
                assert renderer("md")(summary) and renderer("csv")(summary)
            except UsageError:
                refusals += 1
            path.write_text(original)
    assert refusals


@pytest.mark.parametrize("name", RELEASED)
def test_a_run_of_format_1_gives_the_table_and_the_csv_that_its_release_printed(name, monkeypatch):
    monkeypatch.chdir(RELEASED_FOLDER)
    summary = load_summary([name])
    # Since then, the report also says what a run has left unchecked, and the CSV has more columns at its end.
    new_notes = ("- Warning: Steady state was not checked", "- To give every cell")
    lines = [line for line in renderer("md")(summary).splitlines() if not line.startswith(new_notes)]
    assert lines == Path(f"{name}.md").read_text().splitlines()
    now, then = (csv.reader(text.splitlines()) for text in (renderer("csv")(summary), Path(f"{name}.csv").read_text()))
    assert all(row[: len(old)] == old for row, old in zip(now, then, strict=True))


def test_a_migrated_run_names_its_methods_and_figures():
    def seen(name):
        samples = load_run(RELEASED_FOLDER / f"format-1-{name}").rounds[0].samples
        turns = [(sample.method, turn) for sample in samples for turn in sample.turns]
        return {(method, figure.name, figure.statistic) for method, turn in turns for figure in turn.figures}

    assert seen("plain") == {("interleaved", "step_time", "mean"), ("sustained", "step_time", "mean")}
    assert seen("command") == {("command", "wall_time", "mean"), ("command", "reported_time", "mean")}
    assert seen("loadgen") == {("loadgen", "query_latency", "p90")}
