import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness import api
from harness.plan.options import Options
from harness.results.records import Fault
from tests.support.cli import REPOSITORY
from tests.support.in_process import UPSTREAM
from tests.support.made_runs import make_sweep, save
from tests.support.needs import need_module


def test_load_has_the_csvs_columns_with_real_types(cli):
    run = cli.run("run", {"=a": {"local": 10}, "b": {"local": Fault("failed", "boom")}})
    frame, printed = harness.load(run), cli.cells(run)
    assert list(frame.columns) == list(printed["b", "local"])
    assert list(frame.workload) == ["=a", "=a", "b", "b"]
    assert frame.loss_pct[1] == pytest.approx(float(printed["'=a", "local"]["loss_pct"]))
    assert frame.loss_pct.isna().tolist() == [True, False, True, True]
    assert (frame.rtt_ms.dtype, frame.rounds.dtype, frame.short_of_target.dtype) == ("float64", "Int64", "boolean")
    assert harness.load(UPSTREAM).dtypes.equals(frame.dtypes)


def test_render_and_plots_are_the_commands(cli):
    run = save(make_sweep({"a": 1}, rtts_ms=(0, 2)), Path("run"))
    assert harness.render(run) == cli("report", run, "--plots", "plots").out
    assert harness.plots(run) == {name: Path(f"plots/{name}.svg").read_text() for name in ("loss", "rtt", "steps")}
    assert harness.load(run).round_trips.dtype == "float64"
    with pytest.warns(UserWarning, match="Not interleaved"):
        harness.load("native=run", "far=run#rtt-2ms")
    with pytest.raises(harness.UsageError, match="nothing to read"):
        harness.render()


def test_options_are_given_as_python_values():
    options = api._options({"models": ["a", Path("m.py:f")], "rtt": [0, "2ms"], "set": {"x.y": "1,2"}, "size": None})
    assert options == Options(models="a,m.py:f", rtt="0,2ms", set=("x.y=1,2",))
    assert api._as_command(options) == [
        "harness",
        "sweep",
        "--models",
        "a,m.py:f",
        "--rtt",
        "0,2ms",
        "--set",
        "x.y=1,2",
    ]
    assert api._options({"command": ["echo", "a b"]}).command == ("echo 'a b'",)
    assert api._options({"command": ["echo a", "echo b"]}).command == ("echo a", "echo b")
    assert api._options({"command": [["true"], ["echo", 1]]}).command == ("true", "echo 1")
    with pytest.raises(api.UsageError, match="one command or several"):
        api._options({"command": ["true", "false"]})
    with pytest.raises(harness.UsageError, match="did you mean models"):
        harness.compare(model="llama")


def test_each_use_loads_only_what_it_needs(cli):
    script = """
import sys, harness
def loaded(): print(sorted({"msgspec", "torch", "pandas", "matplotlib", "paramiko", "scipy"} & sys.modules.keys()))
loaded()
import harness.jobs.compare
from harness.cli.main import app
loaded()
app(["report", "run", "--output", "run.md"], standalone_mode=False), harness.render("run"), loaded()
harness.render("run", format="html"), harness.load("run"), loaded()
"""
    cli.run("run", {"a": {"local": 10}})
    printed = subprocess.check_output([sys.executable, "-c", script], env={"PYTHONPATH": REPOSITORY}, text=True)
    assert printed.splitlines() == [
        "[]",
        "['msgspec']",
        "['msgspec', 'scipy']",
        "['matplotlib', 'msgspec', 'pandas', 'scipy']",
    ]


def test_a_comparison_runs_in_jupyter(tmp_path, monkeypatch):
    need_module("nbclient")
    from nbclient import NotebookClient
    from nbformat.v4 import new_code_cell, new_notebook

    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    code = """
import harness
run = harness.compare(scenarios=["control"], command=["sleep", 0.01], device="cpu", time_budget="1s")
print(run.is_absolute(), run == harness.compare(run_dir=run, resume=True), *harness.load(run).status)
"""
    notebook = new_notebook(cells=[new_code_cell(code)])
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    printed = "".join(output.text for output in notebook.cells[0].outputs if output.name == "stdout")
    assert printed == "True True ok ok\n"
