import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import flags
from harness.cli.flags import text

_INTERRUPTED = 130


def compare(
    scenarios: Annotated[
        str | None, text("A,B", "Names, TOML files or product:scenario. Default: native,same-az,cross-az.")
    ] = None,
    models: Annotated[str | None, text("A,B", "Names or file.py:fn. Default: the eleven of the suite.")] = None,
    vgpu: Annotated[str | None, text("NAME|FILE.toml", "The product to measure. Default: builtin.")] = None,
    device: flags.Device = None,
    size: Annotated[str | None, text("auto|full|small", "Default: full on a GPU, small on a CPU.")] = None,
    dtype: Annotated[str | None, text("auto|fp32|fp16|bf16", "Default: each model's own; fp32 on a CPU.")] = None,
    shaper: Annotated[str | None, text("auto|netem|tun|relay", "Default: the first that works.")] = None,
    ci_width: Annotated[str | None, text("PCT", "Stop at this half-width of the time ratio. Default: 2%.")] = None,
    time_budget: Annotated[str | None, text("TIME", "For the whole run. Default: 5m on a GPU, 90s on a CPU.")] = None,
    timeout: Annotated[str | None, text("TIME", "For one start-up, or one cell in one round. Default: 10m.")] = None,
    run_dir: Annotated[Path | None, text("DIR", "Where to save the run. Default: runs/<UTC time>.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the run in --run-dir, or the newest one.")] = False,
    output_format: flags.Format = "md",
    config: flags.Config = None,
    assignments: flags.Assignments = None,
) -> None:
    """Time models natively and under each scenario, and print the losses."""
    from harness.analysis.summary import summarise
    from harness.cli.progress import progress_display
    from harness.comparison import open_comparison
    from harness.plan.options import Options
    from harness.report.formats import renderer

    render = renderer(output_format)
    options = Options(
        scenarios=scenarios,
        models=models,
        vgpu=vgpu,
        device=device,
        size=size,
        dtype=dtype,
        shaper=shaper,
        ci_width=ci_width,
        time_budget=time_budget,
        timeout=timeout,
        config=config,
        set=tuple(assignments) if assignments else None,
    )
    interrupted = False
    with open_comparison(options, shlex.join(["harness", *sys.argv[1:]]), run_dir, resume) as comparison:
        folder = comparison.writer.folder
        try:
            with progress_display() as progress:
                comparison.measure(progress)
        except KeyboardInterrupt:
            interrupted = True
    summary = summarise(comparison.run)
    print(render(summary, folder), end="")
    if interrupted:
        print(f"Interrupted. To finish: harness compare --resume --run-dir {shlex.quote(str(folder))}", file=sys.stderr)
        raise typer.Exit(_INTERRUPTED)
    for caution in summary.cautions if output_format != "md" else ():
        print(f"Warning: {caution.text}", file=sys.stderr)
    print(f"Saved in {folder}", file=sys.stderr)
    raise typer.Exit(0 if summary.all_ok else 1)
