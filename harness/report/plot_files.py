"""Plots as SVG files, each of which names the figures that it was drawn from."""

import re
from pathlib import Path

from harness.errors import UsageError
from harness.report.panels import Chart
from harness.results.atomic import replace_file

_DRAWN_FROM = re.compile(rb"<dc:identifier>harness:(\w+)</dc:identifier>")


def write_plots(plots: dict[Path, Chart]) -> None:
    for path in plots:
        if path.exists() and path.stat().st_size and not _DRAWN_FROM.search(path.read_bytes()):
            raise UsageError(
                f"{path} is not a plot that the harness drew; move it, or choose another folder with --plots"
            )
    for path, chart in plots.items():
        from harness.report.drawing import draw

        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, draw(chart).encode())


def drawn_from(path: Path) -> str | None:
    content = path.read_bytes() if path.is_file() else b""
    match = _DRAWN_FROM.search(content)
    return match[1].decode() if match and content.rstrip().endswith(b"</svg>") else None
