import json
from contextlib import closing

import pytest

from harness.analysis.summary import summarise
from harness.errors import UsageError
from harness.report.formats import renderer
from harness.results.store import RunWriter, load_run, log_name
from harness.sources import load_summary
from tests.support.cli import REPOSITORY
from tests.support.simulation import Noise, SimulatedAgent, complete, empty_run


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
        (lambda run: (run / "run.json").write_text('{"format_version": 99}'), "format 99, newer than 1; upgrade"),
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


@pytest.mark.parametrize("emptied", ["scenarios", "workloads"])
def test_a_run_that_was_edited_into_nonsense_is_refused(saved, emptied):
    header = json.loads((saved / "run.json").read_text())
    header["plan"][emptied] = []
    (saved / "run.json").write_text(json.dumps(header))
    with pytest.raises(UsageError, match="do not fit together"):
        load_summary([saved])
