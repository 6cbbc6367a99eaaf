import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.report import readme
from harness.results.records import Fault
from tests.support.in_process import DATA, UPSTREAM
from tests.support.made_runs import UPSTREAMS

OPEN, CLOSE = b"<!-- harness:results -->", b"<!-- /harness:results -->"
EMPTY = OPEN + b"\n" + CLOSE + b"\n"
LOSSES = {"a": {"local": 10}, "b": {"local": 20}}
README, PLOT = Path("README.md"), Path("plots/readme-loss.svg")


@pytest.fixture
def update(cli):
    cli.run("run", LOSSES)
    return lambda *flags, source="run": cli("report", source, "--readme", README, *flags)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_only_the_block_changes_and_twice_gives_the_same(update, line_end):
    before, after = b"\xef\xbb\xbf# Caf\xe9 \r\n\n\ttext\n\n" + OPEN, CLOSE + b" \r\nend\n\n no newline"
    README.write_bytes(before + line_end + b"old" + line_end + after)
    assert update()[:2] == (0, "")
    written = files()
    block = README.read_bytes().removeprefix(before).removesuffix(after)
    assert before + block + after == README.read_bytes()
    assert set(re.findall(rb"\r\n|\r|\n", block)) == {line_end}
    assert b"**Average Loss**" in block and b"old" + line_end not in block
    assert (update().code, update("--check").code, files()) == (0, 0, written)


def test_the_mode_and_a_link_are_kept(update):
    target = Path("target.md")
    target.write_bytes(EMPTY)
    target.chmod(0o751)
    README.symlink_to(target)
    update()
    assert (README.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o751)
    assert "](plots/readme-loss.svg)" in target.read_text()


def test_a_write_that_fails_leaves_the_file_as_it_was(update, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    README.write_bytes(EMPTY)
    before = files()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*README"):
        readme.replace_file(README, b"new")
    assert files() == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# Title\n", "has no <!-- harness:results -->"),
        (OPEN, "line 1 is not closed"),
        (b"\n" + CLOSE + b"\n" + OPEN, "line 2 has <!-- /harness:results --> with no opening"),
        (OPEN + b"\n" + EMPTY, "line 1 is not closed"),
        (EMPTY + CLOSE, "line 3 has"),
        (EMPTY * 2, "a second time on line 3"),
        (b"```\n" + EMPTY + b"```\n", "outside code"),
        (EMPTY.replace(b"results", b"results gpu", 1), "choose a block that it has: --section gpu"),
        (EMPTY.decode().encode("utf-16"), "save it as UTF-8"),
        pytest.param(EMPTY + b" " * (4 << 20), "over the limit of 4 MiB", id="large"),
    ],
)
def test_bad_markers_get_an_error_and_no_change(update, content, cause):
    README.write_bytes(content)
    before = files()
    result = update()
    assert (result.code, cause in result.err, files()) == (2, True, before)


def test_markers_that_are_only_quoted_are_passed_over(update):
    manual = b"Use `" + OPEN + b"`:\n\n~~~\n" + EMPTY + b"~~~\n\n    " + OPEN + b"\n\n"
    README.write_bytes(manual + EMPTY)
    assert update().code == 0
    assert README.read_bytes().startswith(manual + OPEN + b"\n\nProduct: acme")


def test_sections_have_their_own_tables_and_plots(update):
    README.write_bytes(EMPTY + EMPTY.replace(b"results", b"results up/stream", 1))
    update(), update("--section", "up/stream", source=UPSTREAM)
    first, second, _ = README.read_text().split(CLOSE.decode())
    assert ("acme" in first, "128.36%" in first, "128.36%" in second) == (True, False, True)
    assert len({*re.findall(r"\]\((plots/.*?)\)", first + second)} & {*map(str, Path("plots").iterdir())}) == 2
    assert update("--check").code == 0


def test_check_finds_a_stale_table_or_plot_and_changes_nothing(cli, update):
    README.write_bytes(EMPTY)
    before = files()
    assert (update("--check").code, files()) == (1, before)
    update()
    assert update("--check", source=cli.run("newer", LOSSES, seed=1)).code == 1
    drawn = PLOT.read_bytes()
    ElementTree.fromstring(drawn)
    for damaged in (drawn[:-100], re.sub(rb"harness:\w+", b"harness:0", drawn)):
        PLOT.write_bytes(damaged)
        assert update("--check")[::2] == (1, f"harness: stale: {PLOT}; run the same command without --check\n")
        assert (update().code, PLOT.read_bytes()) == (0, drawn)


def test_another_checkout_or_matplotlib_is_not_stale(update, tmp_path):
    README.write_bytes(EMPTY)
    update()
    PLOT.write_bytes(PLOT.read_bytes().replace(b"<g ", b"<g  ").replace(b"\n", b"\r\n"))
    assert update("--check", source=shutil.copytree("run", tmp_path / "elsewhere/copy")).code == 0


def test_an_unfinished_run_is_refused(cli, update):
    README.write_bytes(EMPTY)
    result = update(source=cli.run("cut", LOSSES, finished=False))
    assert (result.code, "unfinished" in result.err, README.read_bytes()) == (2, True, EMPTY)


def test_a_cpu_table_replaces_only_a_cpu_table_unless_forced(cli, update):
    cpu = cli.run("cpu", LOSSES, gpu=False)
    README.write_bytes(OPEN + b"\n" + (DATA / "tensorfusion-readme.md").read_bytes() + CLOSE)
    assert update(source=cpu).code == 2
    assert update().code == 0
    before = files()
    assert ("--force" in update(source=cpu).err, files()) == (True, before)
    exported = cli.write("cpu.csv", cli("report", cpu, "--format", "csv").out)
    assert "--force" in update(source=exported).err
    assert update("--force", source=cpu).code == 0
    assert update(source=cli.run("cpu2", LOSSES, gpu=False, seed=1)).code == 0


def test_someone_elses_picture_is_not_overwritten(update):
    README.write_bytes(EMPTY)
    PLOT.parent.mkdir()
    PLOT.write_text("<svg>mine</svg>")
    assert (update().code, PLOT.read_text(), README.read_bytes()) == (2, "<svg>mine</svg>", EMPTY)
    assert update("--plots", "my plots").code == 0
    assert "](my%20plots/readme-loss.svg)" in README.read_text()


def test_a_name_cannot_close_the_block(cli, update):
    README.write_bytes(EMPTY)
    hostile = cli.run("hostile", {CLOSE.decode(): {"```": 5}})
    assert [update(*flags, source=hostile).code for flags in ([], ["--check"])] == [0, 0]


def test_markers_that_are_indented_inside_html_can_be_written_twice(update):
    README.write_bytes(b"<div>\n    " + OPEN + b"\n    " + CLOSE + b"\n</div>\n")
    assert [update(*flags).code for flags in ([], ["--check"])] == [0, 0]


def test_a_wide_table_is_folded_under_each_models_losses(cli, update):
    README.write_bytes(EMPTY)
    losses = {"a": dict.fromkeys(UPSTREAMS, 150), "b": dict.fromkeys(UPSTREAMS, 200) | {"local": Fault("timeout", "x")}}
    wide = cli.run("wide", losses, spread=0)
    update(source=wide)
    shown, folded = README.read_text().split("<details>")
    (row,) = (line.replace("|", " ").split() for line in shown.splitlines() if line.startswith("| b "))
    assert row == ["b", "5.000", "ms", "200.00%", "timeout", "200.00%", "200.00%"]
    assert all(table in folded for table in cli("report", wide).out.split("\n\n")[1:3])


def test_many_scenarios_are_folded_under_a_row_for_each(cli, update):
    README.write_bytes(EMPTY)
    update(source=cli.run("many", {"a": dict.fromkeys("vwxyz", 150), "b": dict.fromkeys("vwxyz", 200)}, spread=0))
    shown, _ = README.read_text().split("<details>")
    assert [line.split("|")[1].strip() for line in shown.splitlines() if " b (200%)" in line] == [*"vwxyz"]
