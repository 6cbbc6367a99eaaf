import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.flags import text
from harness.errors import HarnessError, UsageError

if TYPE_CHECKING:
    from harness.analysis.model import Summary

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="RUN_OR_FILE...",
        help="Run folders, or other tools' results. Shards are merged; SCENARIO=PATH compares inputs made apart.",
    ),
]
Unit = Annotated[str | None, text("UNIT", "Of a table that gives none, such as ms or images/s.", "--unit")]


def report(
    sources: Sources,
    output_format: Annotated[
        str | None, text("md|csv|json|html", "Default: by --output's suffix, or md.", "--format")
    ] = None,
    output: Annotated[Path | None, text("FILE", "Write the report here, and not to stdout.")] = None,
    plots: Annotated[Path | None, text("DIR", "Write the plots here as SVG. For --readme: plots/ beside it.")] = None,
    readme: Annotated[Path | None, text("FILE", "Replace what stands between this file's markers.")] = None,
    section: Annotated[str | None, text("NAME", "Use the markers <!-- harness:results NAME -->.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Change nothing, and exit 1 if the README is stale.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Let a CPU's table replace a GPU's in the README.")] = False,
    unit: Unit = None,
) -> None:
    """Print or publish the table of saved runs, or of other tools' results."""
    from harness.jobs.inputs import load_summary
    from harness.report.formats import FORMATS, renderer, unshown_warnings
    from harness.report.readme import ReadmeUpdate

    if not readme and (section is not None or check or force):
        raise UsageError("--section, --check and --force apply to a README; add --readme FILE")
    if readme and (output or output_format not in (None, "md")):
        raise UsageError("--readme writes markdown into that file; ask for --output or --format in another command")
    suffix = output.suffix.lower().lstrip(".") if output else ""
    suffix = "html" if suffix == "htm" else suffix
    name = output_format or (suffix if suffix in FORMATS else "md")
    render, summary = renderer(name), load_summary(sources, unit)
    if readme:
        update = ReadmeUpdate(summary, readme, section, plots)
        changed = ", ".join(map(str, update.stale_files() if check else update.write(force)))
        if check and changed:
            raise HarnessError(f"stale: {changed}; run the same command without --check")
        print(f"Wrote {changed}" if changed else f"{readme} is up to date", file=sys.stderr)
        return
    if output:
        _write(summary, output, render(summary))
    else:
        print(render(summary), end="", flush=True)
    if plots:
        _write_plots(summary, plots)
    for warning in unshown_warnings(summary, name):
        print(f"Warning: {warning}", file=sys.stderr)


def _write(summary: "Summary", output: Path, content: str) -> None:
    from harness.report.markers import CLOSING
    from harness.report.readme import MAX_README_BYTES
    from harness.results.atomic import replace_file
    from harness.results.store import is_part_of

    if any(is_part_of(Path(source.path), output) for source in summary.sources):
        raise UsageError(f"--output {output} would overwrite an input; choose another file")
    # A pipe is not replaced, and nor is the file that the shell has put behind /dev/stdout.
    if output.parent in (Path("/dev"), Path("/dev/fd")) or (output.exists() and not output.is_file()):
        with output.open("a", encoding="utf-8") as stream:
            stream.write(content)
    elif output.exists() and output.stat().st_size <= MAX_README_BYTES and CLOSING.encode() in output.read_bytes():
        raise UsageError(f"--output would replace all of {output}, which has markers; use --readme {output}")
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        replace_file(output, content.encode())


def _write_plots(summary: "Summary", folder: Path) -> None:
    from harness.report.charts import build_charts
    from harness.report.plot_files import write_plots

    plots = {folder / f"{name}.svg": chart for name, chart in build_charts(summary).items()}
    write_plots(plots)
    print(f"Wrote {', '.join(map(str, plots))}" if plots else "There is nothing to plot", file=sys.stderr)
