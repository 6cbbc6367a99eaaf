"""The table and plot in a README."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from harness.analysis.model import Summary
from harness.errors import UsageError
from harness.plan.files import read_bytes
from harness.report import markdown, notes
from harness.report.charts import build_charts
from harness.report.grids import build_tables
from harness.report.markers import find_block
from harness.report.plot_files import drawn_from, write_plots
from harness.results.atomic import replace_file
from harness.results.store import file_name

MAX_README_BYTES = 4 << 20
_LINE_END = re.compile(rb"\r\n|\r|\n")
_TABLE_OF_TIMES = re.compile(rb"\d ?(m?s|%)[^|\r\n]*\|")


class ReadmeUpdate:
    """Everything is checked when this is made, and nothing is changed before `write`."""

    def __init__(self, summary: Summary, path: Path, section: str | None, plot_folder: Path | None) -> None:
        if not summary.finished:
            raise UsageError("an unfinished run cannot be published; finish it with harness compare --resume")
        self._summary, self._path = summary, path
        self._old = read_bytes(path, MAX_README_BYTES, "give the README that holds the markers")
        start, end = find_block(self._old, section, path)
        self._old_block = self._old[start:end]
        prefix = file_name("-".join(filter(None, [path.stem.lower(), section])))
        folder = path.parent / "plots" if plot_folder is None else plot_folder
        charts = build_charts(summary)
        shown = ("throughput", "tenants") if summary.sharings else ("loss", "rtt")
        self._plots = {folder / f"{prefix}-{name}.svg": charts[name] for name in shown if name in charts}
        line_end = _LINE_END.search(self._old, start) or _LINE_END.search(self._old)
        # The closing marker loses its indent, which after a blank line would turn it into code.
        block = f"\n\n{self._block()}\n".encode().replace(b"\n", line_end[0] if line_end else b"\n")
        self._new = self._old[:start] + block + self._old[end:]

    def stale_files(self) -> list[Path]:
        stale = [path for path, chart in self._plots.items() if drawn_from(path) != chart.digest]
        return [self._path] * (self._new != self._old) + stale

    def write(self, force: bool) -> list[Path]:
        """The files that changed."""
        if self._would_lose_gpu_results() and not force:
            raise UsageError(
                f"these results are from a CPU, and the table in {self._path} is not; "
                "put them in another --section, or add --force to replace it"
            )
        stale = self.stale_files()
        # The plots go first, so that the README never points at one that is missing.
        write_plots({path: chart for path, chart in self._plots.items() if path in stale})
        if self._path in stale:
            replace_file(self._path, self._new)
        return stale

    def _would_lose_gpu_results(self) -> bool:
        """A table that does not say what it ran on, such as upstream's, counts as a GPU's."""
        was_cpu = notes.NO_GPU.encode() in self._old_block and b"(cuda" not in self._old_block
        is_cpu = any(source.device == "cpu" for source in self._summary.sources)
        has_table = _TABLE_OF_TIMES.search(self._old_block) or b"(cuda" in self._old_block
        return is_cpu and bool(has_table) and not was_cpu and self._new != self._old

    def _block(self) -> str:
        """It holds no path of this machine, so that every checkout gives the same bytes."""
        summary, tables = self._summary, build_tables(self._summary)
        shown, folded = ([tables.digest, *tables.set_apart], tables.by_model) if tables.digest else (tables.losses, [])
        details = markdown.document(
            *map(markdown.table, folded),
            markdown.bullets([*map(markdown.text, notes.method_notes(summary)), *markdown.command_lines(summary)]),
        )
        title = "Times and intervals, and how they were measured" if folded else "How it was measured"
        return markdown.document(
            markdown.text(notes.build_title(summary)),
            *map(markdown.table, [*shown, *tables.fits]),
            markdown.bullets(map(markdown.text, notes.problem_notes(summary, with_logs=False))),
            markdown.text(" ".join(notes.legend_notes(summary))),
            *self._images(),
            f"<details><summary>{title}</summary>\n\n{details}\n</details>" if details.strip() else "",
        )

    def _images(self) -> Iterator[str]:
        for path, chart in self._plots.items():
            description = markdown.text(chart.description)
            yield f"![{description}]({quote(os.path.relpath(path, self._path.parent))})\n\n{description}"
