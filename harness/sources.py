"""Reads the runs and files that a report or a gate is given, as one summary."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness.analysis.merging import as_scenario, compare_apart, merge_shards
from harness.analysis.model import HARNESS, Summary
from harness.analysis.summary import summarise
from harness.analysis.unverified import summarise_readings
from harness.errors import UsageError
from harness.plan.files import unknown, user_path
from harness.plan.model import NATIVE
from harness.results.foreign.files import read_foreign
from harness.results.foreign.loadgen import log_in
from harness.results.foreign.readings import scenario_named
from harness.results.store import HEADER, load_run

Given = str | os.PathLike[str]


class _Input(NamedTuple):
    """[NAME=]PATH[#PART]"""

    name: str | None
    path: Path
    # A file's table, or a run's scenario.
    part: str | None


def load_summary(sources: Sequence[Given]) -> Summary:
    inputs = [_parse(source) for source in sources]
    if not inputs:
        raise UsageError("there is nothing to read; give a run folder or a file of results")
    if any(each.name for each in inputs):
        for unnamed in (each for each in inputs if not each.name):
            raise UsageError(f"{unnamed.path} has no name, and other inputs have; write SCENARIO={unnamed.path}")
        return compare_apart([_one_scenario(each) for each in inputs])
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
    return summarise_readings(read_foreign(path, given.part), path)


def _is_a_runs(header: Path) -> bool:
    return header.with_name("rounds").is_dir()


def _one_scenario(given: _Input) -> Summary:
    summary, scenario = _read(given), scenario_named(given.name or "")
    columns = {column.scenario: column for column in summary.columns}
    if given.part and summary.sources[0].tool == HARNESS:
        if given.part not in columns:
            raise unknown(f"scenario of {given.path}", given.part, columns)
        return as_scenario(summary, columns[given.part], scenario)
    if scenario.name not in columns and len(columns) > 1:
        fix = f"choose one, as in {given.name}={given.path}#{list(columns)[-1]}"
        raise UsageError(
            f"{given.path} holds {', '.join(columns)}, and none is {given.name}; "
            + (fix if summary.sources[0].tool == HARNESS else "name it after one of them")
        )
    return as_scenario(summary, columns.get(scenario.name, summary.columns[0]), scenario)


def _without_native(path: Path, summary: Summary) -> str:
    if len(summary.columns) == 1:
        return f"{path} holds one scenario; name each file after its own, as in {NATIVE}=a.json same-az=b.json"
    labels = ", ".join(column.label for column in summary.columns)
    return f"{path} has no Native among its scenarios ({labels}); give that name to the one without a vGPU"
