from pathlib import Path
from typing import Annotated

import typer

from harness.cli import flags


def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, such as runs/latest.")],
    output_format: flags.Format = "md",
) -> None:
    """Print the table of a saved run."""
    from harness.analysis.summary import summarise
    from harness.report.formats import renderer
    from harness.results.store import load_run

    render = renderer(output_format)
    print(render(summarise(load_run(run)), run), end="", flush=True)
