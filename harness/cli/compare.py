import signal
import sys
from pathlib import Path
from typing import Any

import typer

from harness.cli import flags
from harness.plan.options import OF_SHARE, OF_SWEEP, Options

_INTERRUPTED = 130


@flags.with_options(name for name in Options.__struct_fields__ if name not in (*OF_SWEEP, *OF_SHARE))
def compare(
    run_dir: flags.RunDir = None, resume: flags.Resume = False, output_format: flags.Format = "md", **given: Any
) -> None:
    """Time models natively and under each scenario, and print the losses."""
    from harness.analysis.summary import summarise
    from harness.jobs.compare import open_comparison
    from harness.jobs.progress import progress_display
    from harness.report.formats import renderer, unshown_warnings

    render, chosen = renderer(output_format), Path(run_dir) if run_dir else None
    interrupted = False
    with open_comparison(flags.options_from(given), ["harness", *sys.argv[1:]], chosen, resume) as comparison:
        folder = comparison.writer.folder
        try:
            with progress_display() as progress:
                comparison.measure(progress)
        except KeyboardInterrupt:
            # A second Ctrl-C must not cut the clean-up or the table short.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            interrupted = True
    summary = summarise(comparison.run, folder)
    print(render(summary), end="", flush=True)
    if interrupted:
        print(f"Interrupted. To finish: {comparison.resuming_command}", file=sys.stderr)
        raise typer.Exit(_INTERRUPTED)
    for warning in unshown_warnings(summary, output_format):
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"Saved in {folder}", file=sys.stderr)
    raise typer.Exit(0 if summary.all_ok else 1)
