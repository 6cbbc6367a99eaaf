import re
from collections.abc import Iterable

from harness.analysis.model import Summary
from harness.report import notes
from harness.report.figures import printable
from harness.report.grid import Grid
from harness.report.grids import build_tables

# Underscores inside a word and brackets that open no link are plain text already, and read better left alone.
_MARKUP = re.compile(r"[\\`*|<>&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[#+=-](?=[ #=-])")
# Most cells, and far quicker to match.
_FIGURE = re.compile(r"-?[0-9]+\.[0-9]+(%| m?s)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")


def render_markdown(summary: Summary) -> str:
    remarks = [*notes.problem_notes(summary), *notes.legend_notes(summary), *notes.method_notes(summary)]
    tables = build_tables(summary)
    return document(
        text(notes.build_title(summary)),
        *map(table, [*tables.losses, *tables.fits]),
        bullets([*map(text, remarks), *command_lines(summary)]),
    )


def command_lines(summary: Summary) -> list[str]:
    return [f"Command: {_code(command)}" for command in notes.commands(summary)]


def document(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines if line)


def table(grid: Grid) -> str:
    """tabulate would widen every column by two, and takes seconds over a long table."""
    rows = [[text(cell) for cell in row] for row in (grid.header, *grid.rows)]
    rows += [[f"**{label}**", *map(text, cells)] for label, *cells in grid.totals]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    words, figures = widths[: grid.word_columns], widths[grid.word_columns :]
    line = "|".join(["", *(f" {{:<{width}}} " for width in words), *(f" {{:>{width}}} " for width in figures), ""])
    rule = "|".join(["", *(":-" + "-" * width for width in words), *("-" * width + "-:" for width in figures), ""])
    header, *body = (line.format(*row) for row in rows)
    written = "\n".join([header, rule, *body])
    return f"{text(grid.caption)}\n\n{written}" if grid.caption else written


def text(words: str) -> str:
    """Whatever it holds, it stays text, at the start of a line too."""
    if _FIGURE.fullmatch(words):
        return words
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", printable(words).lstrip()))


def _code(words: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{printable(words)}{padding}{fence}"
