"""The manual must describe the product as it is."""

import re
import shlex

import pytest
import typer

from harness.cli.main import app
from harness.plan.catalogue import CATALOGUE
from harness.plan.model import Mode, Proof
from harness.plan.options import Options
from harness.plan.resolve import resolve
from tests.plan.test_resolve import Machine
from tests.support.cli import REPOSITORY

PAGES = {path: path.read_text() for path in (REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md")))}
MANUAL = "\n".join(PAGES.values())
VERBS = typer.main.get_command(app).commands


@pytest.mark.parametrize("line", re.findall(r"^harness (.*)", MANUAL, re.MULTILINE))
def test_a_command_that_is_shown_parses_and_gives_a_plan(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    for name, text in re.findall(r"```toml\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL):
        (tmp_path / name).write_text(text)
    verb, *arguments = shlex.split(line)
    flags = VERBS[verb].make_context(verb, arguments).params
    if verb in ("compare", "sweep"):
        plan = resolve(Options(**{name: flags.get(name) for name in Options.__struct_fields__}), Machine())
        assert len(plan.scenarios) > 1 or flags["scenarios"] == "native"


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


def test_the_readmes_figures_are_those_of_the_published_run():
    def rows(text):
        lines = (line.split("|")[1:-1] for line in text.splitlines() if " ms |" in line)
        return {name.strip(): [cell.strip() for cell in (native, *others[-4:])] for name, native, *others in lines}

    shown = rows(PAGES[REPOSITORY / "README.md"])
    assert shown and shown.items() <= rows((REPOSITORY / "reports/suite.md").read_text()).items()
