"""The command, called in the test's own process and folder, which is far quicker than starting it."""

import csv
import io
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from harness.cli.main import main
from tests.support.cli import REPOSITORY
from tests.support.made_runs import make_run, save

DATA = REPOSITORY / "tests/importers/data"
UPSTREAM = DATA / "tensorfusion-2025-07-06.csv"


class Result(NamedTuple):
    code: int
    out: str
    err: str


class Command:
    def __init__(self, folder, monkeypatch, capsys):
        monkeypatch.chdir(folder)
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def __call__(self, *arguments):
        self._monkeypatch.setattr(sys, "argv", ["harness", *map(str, arguments)])
        try:
            main()
        except SystemExit as exit:
            return Result(exit.code or 0, *self._capsys.readouterr())

    def cells(self, *sources):
        result = self("report", *sources, "--format", "csv")
        assert result.code == 0, result.err
        return {(row["workload"], row["scenario"]): row for row in csv.DictReader(io.StringIO(result.out))}

    def refusal(self, *arguments):
        result = self(*arguments)
        assert (result.code, result.out, result.err.count("\n")) == (2, "", 1), result
        return result.err

    def write(self, name, content):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def run(self, name, losses, **options):
        return save(make_run(losses, **options), Path(name))


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    return Command(tmp_path, monkeypatch, capsys)
