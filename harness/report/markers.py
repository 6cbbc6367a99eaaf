"""Finds the block between a README's markers. It works on bytes, so that nothing outside the block can change."""

import re
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from harness.errors import UsageError

CLOSING = "<!-- /harness:results -->"
# Inline code comes first, so that a marker which is only quoted is passed over.
_CODE_OR_MARKER = re.compile(
    rb"(?<![`\\])(`++)[^\r\n]+?(?<!`)\1(?!`)|<!--[ \t]*+(?P<closes>/?)harness:results(?P<name>[ \t][^>\r\n]*?)?-->"
)


class Block(NamedTuple):
    start: int
    end: int


class _Marker(NamedTuple):
    closes: bool
    name: str
    start: int
    end: int


def opening(section: str | None) -> str:
    return f"<!-- harness:results {section} -->" if section else "<!-- harness:results -->"


def find_block(content: bytes, section: str | None, path: Path) -> Block:
    def line(marker: _Marker) -> int:
        return len(content[: marker.end].splitlines())

    blocks: dict[str, Block] = {}
    markers = _markers(content)
    for opener in markers:
        if opener.closes:
            raise UsageError(f"{path}: line {line(opener)} has {CLOSING} with no opening marker; remove it or add one")
        closer = next(markers, None)
        if closer is None or not closer.closes:
            raise UsageError(f"{path}: {opening(opener.name)} on line {line(opener)} is not closed; add {CLOSING}")
        if opener.name in blocks:
            raise UsageError(
                f"{path} has {opening(opener.name)} a second time on line {line(opener)}; "
                f"give each block its own name, as in {opening('NAME')}, and choose one with --section"
            )
        blocks[opener.name] = Block(opener.end, closer.start)
    if (section or "") not in blocks:
        others = ", ".join(f"--section {name}" if name else "no --section" for name in blocks)
        raise UsageError(
            f"{path} has no {opening(section)} outside code; add that line and {CLOSING} where the table belongs"
            + (
                f", or choose a block that it has: {others}"
                if others
                else ", and save it as UTF-8" * (b"\0" in content)
            )
        )
    return blocks[section or ""]


def _markers(content: bytes) -> Iterator[_Marker]:
    offsets = [0, *accumulate(map(len, content.splitlines(keepends=True)))]
    tokens = MarkdownIt("commonmark").disable("inline").parse(content.decode("utf-8-sig", "replace"))
    code = [
        range(offsets[token.map[0]], offsets[token.map[1]])
        for token in tokens
        if token.type in ("fence", "code_block") and token.map
    ]
    for match in _CODE_OR_MARKER.finditer(content):
        if match["closes"] is not None and not any(match.start() in lines for lines in code):
            name = (match["name"] or b"").decode(errors="replace").strip()
            yield _Marker(bool(match["closes"]), name, *match.span())
