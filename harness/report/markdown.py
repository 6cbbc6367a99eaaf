import re
from pathlib import Path

from tabulate import tabulate

from harness.analysis.model import Summary
from harness.report.grids import Grid, build_grids
from harness.report.notes import build_notes, build_title

# Underscores inside a word and brackets that open no link are plain text already, and read better left alone.
_MARKUP = re.compile(r"[\\`*|<>&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[#+-](?=[ #])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


def render_markdown(summary: Summary, folder: Path) -> str:
    notes = [*map(_text, build_notes(summary, folder)), f"Command: {_code(summary.command)}"]
    blocks = [_text(build_title(summary)), *map(_grid, build_grids(summary)), "\n".join(f"- {note}" for note in notes)]
    return "\n\n".join(blocks) + "\n"


def _grid(grid: Grid) -> str:
    rows = [[_text(cell) for cell in row] for row in grid.rows]
    rows += [[f"**{label}**", *map(_text, cells)] for label, *cells in grid.totals]
    table = tabulate(
        rows,
        headers=[_text(heading) for heading in grid.header],
        tablefmt="pipe",
        colalign=["left"] + ["right"] * (len(grid.header) - 1),
        disable_numparse=True,
    )
    return f"{_text(grid.caption)}\n\n{table}" if grid.caption else table


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _CONTROL.sub(" ", text))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{_CONTROL.sub(' ', text)}{padding}{fence}"
