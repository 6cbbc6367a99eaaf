"""Finds the tables in CSV or markdown text, as rows of cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt

from harness.importers.headings import is_header
from harness.importers.numbers import parse_time
from harness.importers.readings import Unreadable

_DELIMITER_ROW = re.compile(r"^[ \t>]*+(?=[^\n]*\|)[|: \t]*+-[-|: \t]*+$", re.MULTILINE)
_MARKUP = re.compile(r"[\\`*<&\[~]|^_|_$")
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\0\x1a\u200b\u200e\u200f\ufeff]")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    # Its heading, or in CSV the lines above it.
    title: str
    # The title and a paragraph, which may give the unit.
    words_above: str
    header: Row
    rows: list[Row]
    usual_decimal_mark: str = "."


def find_tables(text: str) -> list[Table]:
    if _DELIMITER_ROW.search(text):
        return [table for table in _markdown_tables(text) if is_header(table.header.cells)]
    # Only the right delimiter splits the header into its names.
    splits = (_delimited_tables(text, delimiter) for delimiter in ",;\t|")
    return max(splits, key=lambda tables: max((len(table.header.cells) for table in tables if table.rows), default=0))


def _delimited_tables(text: str, delimiter: str) -> list[Table]:
    tables: list[Table] = []
    # Lines with one cell: a title if a header follows, and otherwise rows.
    loose: list[Row] = []
    for row in _delimited_rows(text, delimiter):
        if is_header(row.cells, above=tables[-1].header.cells if tables else ()):
            # A long table may repeat its header.
            if loose or not tables or row.cells != tables[-1].header.cells:
                title = " ".join(cell for each in loose for cell in each.cells if cell)
                tables.append(Table(title, title, row, [], "," if delimiter == ";" else "."))
            loose = []
        elif tables and sum(map(bool, row.cells)) > 1:
            tables[-1].rows.extend([*loose, row])
            loose = []
        else:
            loose.append(row)
    if tables:
        tables[-1].rows.extend(loose)
    return tables


def _delimited_rows(text: str, delimiter: str) -> Iterator[Row]:
    if delimiter not in text:
        return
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
    # Most cells hold no markup, and parsing it for each would take most of the time.
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(text)
    lines = text.split("\n")
    title, paragraph, rows, width = "", "", list[Row](), 0
    for before, token in pairwise(tokens):
        if before.type == "heading_open":
            title, paragraph, width = _plain(parser, token.content), "", 0
        elif before.type == "paragraph_open" and token.map:
            paragraph = token.content
            _require_no_rows(paragraph, token.map[0] + 1, width)
        elif token.type == "tr_open" and token.map:
            rows.append(Row(token.map[0] + 1, []))
        elif before.type in ("th_open", "td_open"):
            rows[-1].cells.append(_plain(parser, token.content))
        elif token.type == "table_close":
            header, *body = rows
            body = [_as_written(row, lines[row.line - 1]) for row in body if any(row.cells)]
            yield Table(title, f"{title} {paragraph}", header, body)
            paragraph, rows, width = "", [], len(header.cells) * is_header(header.cells)


def _require_no_rows(paragraph: str, first_line: int, width: int) -> None:
    """Markdown takes the rows of a broken table for prose, and they would be lost. `width` is the last table's."""
    has_rule = _DELIMITER_ROW.search(paragraph)
    for line, cells in enumerate(map(_split, paragraph.split("\n")), first_line):
        if (has_rule or len(cells) == width) and any(parse_time(_tidy(cell)) for cell in cells):
            fix = (
                "give its header as many cells as the dashes" if has_rule else "remove the blank line or comment above"
            )
            raise Unreadable(f"line {line} is a row outside its table; {fix}")


def _as_written(row: Row, line: str) -> Row:
    """Markdown pads and cuts a row to its header's length, which would hide a cell that was lost or added."""
    written = _split(line)
    return Row(row.line, [*row.cells, *map(_tidy, written[len(row.cells) :])][: len(written)])


def _split(line: str) -> list[str]:
    return re.split(r"(?<!\\)\|", line.strip(" \t>").removeprefix("|").removesuffix("|"))


def _plain(parser: MarkdownIt, markdown: str) -> str:
    if not _MARKUP.search(markdown):
        return _tidy(markdown)
    parts = parser.parseInline(markdown)[0].children or []
    return _tidy("".join(part.content if part.type != "html_inline" else " " for part in parts))


def _tidy(cell: str) -> str:
    """Text that was pasted brings all kinds of spaces, and a terminal's colours."""
    return " ".join(_UNSEEN.sub("", cell).split())
