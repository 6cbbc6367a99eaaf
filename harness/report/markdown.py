import re
from pathlib import Path

from tabulate import tabulate

from harness.analysis.model import Summary
from harness.report.table import build_table

# Underscores inside a word and brackets that open no link are plain text already, and read better left alone.
_MARKUP = re.compile(r"[\\`*|<>&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[#+-](?=[ #])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


def render_markdown(summary: Summary, folder: Path) -> str:
    table = build_table(summary, folder)
    rows = [[_text(cell) for cell in row] for row in table.rows]
    rows += [[f"**{label}**", *map(_text, cells)] for label, *cells in table.average_rows]
    grid = tabulate(
        rows,
        headers=[_text(heading) for heading in table.header],
        tablefmt="pipe",
        colalign=["left"] + ["right"] * (len(table.header) - 1),
        disable_numparse=True,
    )
    lines = [*map(_text, (*table.problems, *table.notes)), f"Command: {_code(table.command)}"]
    return "\n".join([_text(table.title), "", grid, "", *(f"- {line}" for line in lines), ""])


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _CONTROL.sub(" ", text))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{_CONTROL.sub(' ', text)}{padding}{fence}"
