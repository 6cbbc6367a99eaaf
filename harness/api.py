"""The Python API. The package hands these names on."""

import os
import shlex
import shutil
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from harness.analysis.model import Summary
from harness.errors import UsageError
from harness.jobs.inputs import Given, load_summary
from harness.plan.files import unknown, user_path
from harness.plan.options import REPEATED, Options, default_tenants
from harness.report.formats import renderer, unshown_warnings
from harness.report.spreadsheet import build_frame

if TYPE_CHECKING:
    import pandas as pd


def compare(*, run_dir: Given | None = None, resume: bool = False, **options: Any) -> Path:
    """Runs a comparison, or with `rtt` a sweep, and returns its run folder.

    The options are the flags of `harness compare` and `harness sweep`, with _ for -. Where a flag takes several values,
    give a list; `set` also takes a dict. Bad input raises UsageError. A cell that fails raises nothing: see its status.
    """
    from harness.jobs.compare import open_comparison
    from harness.jobs.progress import progress_display

    parsed = _options(options)
    folder = None if run_dir is None else user_path(os.fspath(run_dir))
    with open_comparison(parsed, _as_command(parsed), folder, resume) as comparison:
        folder = comparison.writer.folder.absolute()
        try:
            with progress_display() as progress:
                comparison.measure(progress)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"To finish: harness.compare(run_dir={str(folder)!r}, resume=True)")
            raise
    return folder


def share(*, run_dir: Given | None = None, resume: bool = False, **options: Any) -> Path:
    """Runs tenants on one card and returns the run folder. The options are the flags of `harness share`."""
    if options.get("tenants") is None and not resume:
        options["tenants"] = default_tenants(options.get("llm_server") is not None)
    return compare(run_dir=run_dir, resume=resume, **options)


def load(*sources: Given, unit: str | None = None) -> "pd.DataFrame":
    """One row a cell, with the CSV's columns. The sources and `unit` are those of `harness report`."""
    summary = load_summary(sources, unit)
    _warn(summary, "csv")
    return build_frame(summary)


def render(*sources: Given, format: str = "md", unit: str | None = None) -> str:
    """The report as "md", "csv", "json" or "html"."""
    render_summary, summary = renderer(format), load_summary(sources, unit)
    _warn(summary, format)
    return render_summary(summary)


def plots(*sources: Given, unit: str | None = None) -> dict[str, str]:
    """SVG text by name: "loss", "steps" for a run, "rtt" for a sweep, and "throughput" and "tenants" for share."""
    from harness.report.charts import build_charts
    from harness.report.drawing import draw

    return {name: draw(chart) for name, chart in build_charts(load_summary(sources, unit)).items()}


def _warn(summary: Summary, format: str) -> None:
    for text in unshown_warnings(summary, format):
        warnings.warn(text, stacklevel=3)


def _options(given: dict[str, Any]) -> Options:
    for name in given.keys() - Options.__struct_fields__:
        raise unknown("option", name, [*Options.__struct_fields__, "run_dir", "resume"])
    return Options(**{name: _option(name, value) for name, value in given.items() if value is not None})


def _option(name: str, value: Any) -> Any:
    """As the command line would give it."""
    if isinstance(value, Mapping):
        value = [f"{key}={each}" for key, each in value.items()]
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    items = list(value) if is_list else [value]
    if is_list and name in ("command", "llm_server") and _is_one_programs_words(items):
        items = [items]
    texts = [shlex.join(map(str, each)) if isinstance(each, list | tuple) else str(each) for each in items]
    return (tuple(texts) or None) if name in REPEATED else ",".join(texts)


def _is_one_programs_words(items: list[Any]) -> bool:
    """As ["python", "a.py"] is, where ["python a.py", "python b.py"] are two commands."""
    if not items or any(isinstance(each, list | tuple) for each in items):
        return False
    if items[1:] and all(shutil.which(str(each)) for each in items):
        raise UsageError(f"{items} may be one command or several; write each as a list of its own, in a list")
    return len(str(items[0]).split()) < 2 or shutil.which(str(items[0])) is not None


def _as_command(options: Options) -> list[str]:
    """Reports give the command that repeats a run."""
    words = ["harness", options.verb]
    for name, value in asdict(options).items():
        for each in value if isinstance(value, tuple) else [value] * (value is not None):
            words += [f"--{name.replace('_', '-')}", each]
    return words
