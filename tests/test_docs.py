"""The manual must describe the product as it is."""

import re
import shlex
import shutil

import pytest
import typer

from harness.cli.flags import options_from
from harness.cli.main import app
from harness.plan.catalogue import CATALOGUE
from harness.plan.model import Mode, Proof
from harness.plan.options import DEFAULT_TENANTS
from tests.plan.test_resolve import Machine
from tests.support.agents import plan_from
from tests.support.cli import REPOSITORY
from tests.support.made_runs import make_run, save
from tests.support.shared_card import HEAVY, LIGHT, SharedCard, share, tenants_run

PAGES = {path: path.read_text() for path in (REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md")))}
MANUAL = "\n".join(PAGES.values())
DATA = REPOSITORY / "tests/importers/data"
VERBS = typer.main.get_command(app).commands
SHOWN = re.findall(r"^harness (.*)", MANUAL, re.MULTILINE)
READING = [line for line in SHOWN if line.startswith(("report", "check"))]


@pytest.mark.parametrize("line", READING)
def test_a_command_that_reads_results_runs_as_shown(line, harness):
    losses = {"same-az": 5, "cross-az": 20}
    runs = {"latest": {"a": losses}, "main": {"a": losses}, "shard-1": {"a": losses}, "shard-2": {"b": losses}}
    for name, rows in (runs | {"before": {"a": {}}, "after": {"a": {}}}).items():
        save(make_run(rows), harness.folder / "runs" / name)
    for name, count in {"two-tenants": 2, "four-tenants": 4}.items() if "tenants" in line else ():
        share(run := tenants_run([LIGHT] + [HEAVY] * (count - 1)), SharedCard())
        save(run, harness.folder / "runs" / name)
    (harness.folder / "upstream").mkdir()
    shutil.copy(DATA / "tensorfusion-readme.md", harness.folder / "upstream/README.md")
    harness.write("README.md", "<!-- harness:results -->\n<!-- /harness:results -->\n")
    harness.write("a.json", (DATA / "pytest-benchmark.json").read_text())
    harness.write("b.json", (DATA / "pytest-benchmark.json").read_text().replace('"mean": ', '"mean": 1'))
    result = harness(*shlex.split(line))
    assert result.returncode == 0, result.stdout + result.stderr


# Most of these need a product, a host or minutes. The end-to-end tests run their like.
@pytest.mark.parametrize("line", [line for line in SHOWN if line not in READING])
def test_a_command_that_measures_parses_and_gives_a_plan(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    for name, text in re.findall(r"```toml\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL):
        (tmp_path / name).write_text(text)
    verb, *arguments = shlex.split(line)
    flags = VERBS[verb].make_context(verb, arguments).params
    if verb in ("compare", "sweep", "share"):
        flags |= {"tenants": flags["tenants"] or [DEFAULT_TENANTS]} if verb == "share" else {}
        plan = plan_from(options_from(flags), Machine())
        assert len(plan.scenarios) > 1 or list(flags["scenarios"]) == ["native"]


def test_every_flag_key_and_workload_is_described():
    flags = {name for verb in VERBS.values() for flag in verb.params for name in flag.opts if name.startswith("--")}
    keys = {f"`{name}`" for name in (*Mode.__struct_fields__, *Proof.__struct_fields__, *CATALOGUE) if name != "proof"}
    assert [name for name in sorted(flags | keys) if name not in MANUAL] == []


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            path = (page.parent / target).resolve() if target else page
            assert path.exists()
            headings = re.findall(r"^#+ (.*)", PAGES.get(path, ""), re.MULTILINE)
            assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_readmes_table_and_plot_are_fresh(harness):
    result = harness("report", REPOSITORY / "reports/suite", "--readme", REPOSITORY / "README.md", "--check")
    assert result.returncode == 0, result.stderr
