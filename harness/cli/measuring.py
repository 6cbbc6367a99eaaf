"""What `compare` and `sweep` do with their flags."""

import shlex
import signal
import sys
from pathlib import Path
from typing import Any

import typer

_INTERRUPTED = 130


def measure_and_print(flags: dict[str, Any]) -> None:
    from harness.analysis.summary import summarise
    from harness.comparison import open_comparison
    from harness.plan.options import Options
    from harness.progress import progress_display
    from harness.report.formats import renderer, unshown_warnings

    render = renderer(flags["output_format"])
    given: dict[str, Any] = flags | {"set": tuple(flags["assignments"] or ()) or None}
    options = Options(**{name: given[name] for name in Options.__struct_fields__ if name in given})
    run_dir = Path(flags["run_dir"]) if flags["run_dir"] else None
    interrupted = False
    with open_comparison(options, ["harness", *sys.argv[1:]], run_dir, flags["resume"]) as comparison:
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
        print(f"Interrupted. To finish: harness compare --resume --run-dir {shlex.quote(str(folder))}", file=sys.stderr)
        raise typer.Exit(_INTERRUPTED)
    for warning in unshown_warnings(summary, flags["output_format"]):
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"Saved in {folder}", file=sys.stderr)
    raise typer.Exit(0 if summary.all_ok else 1)
