"""Reads the runs and files that a report or a gate is given, as one summary."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness.analysis.merging import as_scenario, compare_apart, merge_shards
from harness.analysis.model import HARNESS, Column, Summary
from harness.analysis.summary import summarise
from harness.analysis.unverified import summarise_readings
from harness.errors import UsageError
from harness.importers.files import import_results
from harness.importers.loadgen import log_in
from harness.importers.readings import scenario_named
from harness.plan.files import unknown, user_path
from harness.plan.model import NATIVE
from harness.results.store import HEADER, load_run

Given = str | os.PathLike[str]


class _Input(NamedTuple):
    """[NAME=]PATH[#PART]"""

    name: str | None
    path: Path
    # A file's table, or a run's scenario.
    part: str | None
    # Of a table that has none.
    unit: str | None = None


@contextmanager
def _without_collection() -> Iterator[None]:
    """Reading makes objects by the million and keeps them. Searching them for cycles would take half of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def load_summary(sources: Sequence[Given], unit: str | None = None) -> Summary:
    inputs = [_parse(source)._replace(unit=unit) for source in sources]
    if not inputs:
        raise UsageError("there is nothing to read; give a run folder or a file of results")
    if any(each.name for each in inputs):
        for unnamed in (each for each in inputs if not each.name):
            raise UsageError(f"{unnamed.path} has no name, and other inputs have; write SCENARIO={unnamed.path}")
        return compare_apart(list(_scenarios(inputs)))
    summaries = [_read(each) for each in inputs]
    for given, summary in zip(inputs, summaries, strict=True):
        if given.part and summary.sources[0].tool == HARNESS:
            raise UsageError(
                f"#{given.part} takes one scenario from a run, which needs a name; write NAME={given.path}#{given.part}"
            )
        if not summary.has_native:
            raise UsageError(_without_native(given.path, summary))
    return merge_shards(summaries)


def _parse(source: Given) -> _Input:
    """A path that exists is taken as it is, whatever signs it holds."""
    if not isinstance(source, str):
        return _Input(None, Path(source), None)
    name, equals, rest = source.partition("=")
    if not (equals and name.strip()) or "/" in name or _exists(source) or _exists(source.rpartition("#")[0]):
        name, rest = "", source
    if not rest:
        raise UsageError(f"{source!r} names no run or file; give its path")
    path, _, part = rest.rpartition("#")
    if _exists(rest) or not _exists(path):
        path, part = rest, ""
    return _Input(name.strip() or None, user_path(path), part or None)


def _exists(path: str) -> bool:
    return bool(path) and os.path.lexists(user_path(path))


def _read(given: _Input) -> Summary:
    path = given.path.parent if given.path.name == HEADER and _is_a_runs(given.path) else given.path
    if path.is_dir():
        log = None if (path / HEADER).exists() else log_in(path)
        if log is None:
            return summarise(load_run(path), path)
        path = log
    return summarise_readings(import_results(path, given.part, given.unit), path)


def _is_a_runs(header: Path) -> bool:
    return header.with_name("rounds").is_dir()


def _scenarios(inputs: list[_Input]) -> Iterator[Summary]:
    """The same times under two names would be a loss of exactly 0%."""
    taken: dict[tuple[Path, str | None, str], _Input] = {}
    for given in inputs:
        summary, scenario = _read(given), scenario_named(given.name or "")
        if summary.sharings:
            raise UsageError(f"{given.path} is a run of share, which has its own native; give it without a name")
        column = _chosen_column(given, summary, scenario.name)
        table = None if summary.sources[0].tool == HARNESS else given.part
        first = taken.setdefault((Path(summary.sources[0].path).resolve(), table, column.scenario), given)
        if first is not given:
            raise UsageError(f"{first.name} and {given.name} are the same results, in {given.path}; give each its own")
        yield as_scenario(summary, column, scenario)


def _chosen_column(given: _Input, summary: Summary, scenario: str) -> Column:
    columns = {column.scenario: column for column in summary.columns}
    if given.part and summary.sources[0].tool == HARNESS:
        if given.part not in columns:
            raise unknown(f"scenario of {given.path}", given.part, columns)
        return columns[given.part]
    if scenario not in columns and len(columns) > 1:
        fix = f"choose one, as in {given.name}={given.path}#{list(columns)[-1]}"
        raise UsageError(
            f"{given.path} holds {', '.join(columns)}, and none is {given.name}; "
            + (fix if summary.sources[0].tool == HARNESS else "name it after one of them")
        )
    return columns.get(scenario, summary.columns[0])


def _without_native(path: Path, summary: Summary) -> str:
    if len(summary.columns) == 1:
        return f"{path} holds one scenario; name each file after its own, as in {NATIVE}=a.json same-az=b.json"
    labels = ", ".join(column.label for column in summary.columns)
    return f"{path} has no Native among its scenarios ({labels}); give that name to the one without a vGPU"
