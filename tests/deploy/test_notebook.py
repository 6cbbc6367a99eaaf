import pytest

from tests.support.cli import REPOSITORY
from tests.support.needs import need_module

NOTEBOOK = REPOSITORY / "examples/compare.ipynb"
SMALL = 'options |= {"models": ["probe-sync"], "scenarios": ["cross-az"], "device": "cpu", "time_budget": "1s"}'


@pytest.fixture
def notebook():
    need_module("nbclient")
    import nbformat

    return nbformat.read(NOTEBOOK, as_version=4)


def test_it_is_saved_without_results(notebook):
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_run_all_gives_the_table_and_the_plots(notebook, harness):
    from nbclient import NotebookClient

    [settings] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    settings.source += f"\n{SMALL}"
    env = harness.env | {"PYTHONPATH": str(REPOSITORY), "IPYTHONDIR": str(harness.scratch)}
    NotebookClient(notebook).execute(cwd=harness.folder, env=env)

    # A busy machine rightly adds a printed warning.
    shown = {cell.id: [each.data for each in cell.get("outputs", ()) if "data" in each] for cell in notebook.cells}
    [table], [frame] = shown["table"], shown["data"]
    assert "| probe-sync" in table["text/markdown"] and "Loss(Cross AZ)" in table["text/markdown"]
    assert len(shown["plots"]) >= 2 and all("probe-sync" in plot["image/svg+xml"] for plot in shown["plots"])
    assert "cross-az" in frame["text/html"]
    assert (harness.folder / "runs/latest/run.json").exists()
