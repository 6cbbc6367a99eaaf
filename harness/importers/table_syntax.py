"""Finds the tables in CSV or markdown text, as rows of cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from harness.importers.headings import is_header
from harness.importers.numbers import parse_number
from harness.importers.readings import Unreadable

_DELIMITER_ROW = re.compile(r"^[ \t>]*+(?=[^\n]*\|)[|: \t]*+-[-|: \t]*+$", re.MULTILINE)
_MARKUP = re.compile(r"[\\`*<&\[~]|^_|_$")
_INLINE = MarkdownIt("commonmark").enable("strikethrough")
_PROSE = re.compile(r" |:$|^[\W_]")
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\0\x1a\u200b\u200e\u200f\ufeff]")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def __str__(self) -> str:
        return f"line {self.line} ({', '.join(self.cells):.100})"


class Table(NamedTuple):
    # Its heading, or in CSV the lines above it. The words are that and a paragraph, which may give the unit.
    title: str
    words_above: str
    header: Row
    rows: list[Row]
    usual_decimal_mark: str = "."

    def is_called(self, heading: str) -> bool:
        """By its line, or as GitHub links to a heading."""
        part, whole = (re.sub(r"[^\w -]", "", text.casefold()).replace(" ", "-") for text in (heading, self.title))
        return heading == f"L{self.header.line}" if re.fullmatch(r"L\d+", heading) else part in whole

    def parts(self) -> tuple[list[Row], list[Row]]:
        """Its whole rows, and its remarks, such as a source under it. A lone name is a model that has no times."""
        rows, remarks, width = [], [], len(self.header.cells)
        for line, cells in self.rows:
            first, *others = filter(None, cells)
            if _PROSE.search(first) and (not others or len(cells) < width) and not any(map(parse_number, cells)):
                remarks.append(Row(line, cells))
            # With a cell too many or too few, times would land under the wrong scenarios.
            elif any(cells[width:]):
                raise Unreadable(f"line {line} has more cells than the header; put quotes around a cell with a comma")
            elif any(self.header.cells[len(cells) :]):
                raise Unreadable(f"line {line} has fewer cells than the header, so it may be cut off; fill it in")
            else:
                rows.append(Row(line, (cells + [""] * width)[:width]))
        return rows, remarks


def find_tables(text: str) -> list[Table]:
    if _DELIMITER_ROW.search(text):
        return list(_markdown_tables(text))
    # Only the right delimiter splits the header into its names.
    splits = (_delimited_tables(text, delimiter) for delimiter in ",;\t|" if delimiter in text)
    return max([*splits, []], key=lambda own: max((len(each.header.cells) for each in own if each.rows), default=0))


def _delimited_tables(text: str, delimiter: str) -> list[Table]:
    tables: list[Table] = []
    # Lines with one cell: a title if a header follows, and otherwise rows.
    loose: list[Row] = []
    for row in _delimited_rows(text, delimiter):
        if is_header(row.cells, above=tables[-1].header.cells if tables else ()):
            # A title with a comma in it may look like a header, and a long table may repeat its header.
            above = [tables[-1].title, *tables.pop().header.cells] if tables and not tables[-1].rows else []
            title, loose = " ".join(filter(None, [*above, *(cell for each in loose for cell in each.cells)])), []
            if title or not tables or row.cells != tables[-1].header.cells:
                tables.append(Table(title, title, row, [], "," if delimiter == ";" else "."))
        elif tables and sum(map(bool, row.cells)) > 1:
            tables[-1].rows.extend([*loose, row])
            loose = []
        else:
            loose.append(row)
    if tables:
        tables[-1].rows.extend(loose)
    return tables


def _delimited_rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            # A quote that is never closed takes the rows below it into its cell.
            below = [line for cell in cells for line in cell.split("\n")[1:]]
            if len(cells) > 1 and any(line.count(delimiter) == len(cells) - 1 for line in below):
                line = reader.line_num - len(below) + (below[-1] == "")
                raise Unreadable(f"line {line} opens a quote that runs over other rows; close or remove it")
            if any(tidy := [_tidy(cell) for cell in cells]):
                yield Row(reader.line_num, tidy)
    except csv.Error as error:
        raise Unreadable(f"line {reader.line_num} is not CSV ({error}); give a table of times") from error


def _markdown_tables(text: str) -> Iterator[Table]:
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(text)
    lines = text.split("\n")
    title, paragraph, rows, width = "", "", list[Row](), 0
    for before, token in pairwise(tokens):
        if before.type == "heading_open":
            title, paragraph, width = _plain(token.content), "", 0
        elif before.type == "paragraph_open" and token.map:
            paragraph = token.content
            _require_no_rows(paragraph, token.map[0] + 1, width)
        elif token.type == "tr_open" and token.map:
            rows.append(Row(token.map[0] + 1, []))
        elif before.type in ("th_open", "td_open"):
            rows[-1].cells.append(_plain(token.content))
        elif token.type == "table_close":
            header, *body = rows
            body = [_as_written(row, lines[row.line - 1]) for row in body if any(row.cells)]
            yield Table(title, f"{title} {paragraph}", header, body)
            paragraph, rows, width = "", [], len(header.cells) * is_header(header.cells)


def _require_no_rows(paragraph: str, first_line: int, width: int) -> None:
    """Markdown takes the rows of a broken table for prose, and they would be lost. `width` is the last table's."""
    has_rule = _DELIMITER_ROW.search(paragraph)
    for line, cells in enumerate(map(_split, paragraph.split("\n")), first_line):
        if (has_rule or len(cells) == width) and any(parse_number(_tidy(cell)) for cell in cells):
            fix = "give its header as many cells as the dashes" if has_rule else "remove the gap or comment above"
            raise Unreadable(f"line {line} is a row outside its table; {fix}")


def _as_written(row: Row, line: str) -> Row:
    """Markdown pads and cuts a row to its header's length, which would hide a cell that was lost or added."""
    written = _split(line)
    return Row(row.line, [*row.cells, *map(_tidy, written[len(row.cells) :])][: len(written)])


def _split(line: str) -> list[str]:
    return re.split(r"(?<!\\)\|", line.strip(" \t>").removeprefix("|").removesuffix("|"))


def _plain(markdown: str) -> str:
    # Most cells hold no markup, and parsing it for each would take most of the time.
    parts = _INLINE.parseInline(markdown)[0].children if _MARKUP.search(markdown) else None
    return _tidy("".join(" " if part.type == "html_inline" else part.content for part in parts) if parts else markdown)


def _tidy(cell: str) -> str:
    """Text that was pasted brings all kinds of spaces, and a terminal's colours."""
    return " ".join(_UNSEEN.sub("", cell).split())
