from collections.abc import Callable
from pathlib import Path

import msgspec

from harness.analysis.model import Summary
from harness.plan.files import unknown
from harness.report.markdown import render_markdown
from harness.report.spreadsheet import render_csv

# Takes a summary and its run's folder, where the logs are.
Renderer = Callable[[Summary, Path], str]


def _render_json(summary: Summary, folder: Path) -> str:
    return msgspec.json.format(msgspec.json.encode(summary)).decode() + "\n"


_RENDERERS: dict[str, Renderer] = {"md": render_markdown, "csv": render_csv, "json": _render_json}


def renderer(name: str) -> Renderer:
    if name not in _RENDERERS:
        raise unknown("--format", name, _RENDERERS)
    return _RENDERERS[name]
