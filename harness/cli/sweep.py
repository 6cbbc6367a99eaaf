from typing import Any

from harness.cli import flags
from harness.cli.compare import compare
from harness.plan.options import OF_SHARE, Options

_DEFAULT_RTTS = "0,0.6ms,2ms,10ms"


@flags.with_options(name for name in Options.__struct_fields__ if name not in OF_SHARE)
def sweep(
    run_dir: flags.RunDir = None, resume: flags.Resume = False, output_format: flags.Format = "md", **given: Any
) -> None:
    """Fit step time against RTT, and say how far away the GPU may be.

    --vgpu may list several products. --scenarios adds columns that the fit leaves out and then predicts.
    """
    if not (given["rtt"] or resume):
        given["rtt"] = [_DEFAULT_RTTS]
    compare(run_dir, resume, output_format, **given)
