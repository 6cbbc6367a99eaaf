from contextlib import closing
from typing import Any

import typer

from harness.cli import flags


@flags.with_options(["device", "client_host", "config", "set"])
def doctor(**given: Any) -> None:
    """Check the driver, the device, NVML, the shapers and the products. Exits 1 if nothing could be measured."""
    from harness.jobs.doctor import diagnose

    blocked = False
    with closing(diagnose(flags.options_from(given))) as findings:
        for finding in findings:
            mark = "ok" if finding.works else "FAIL" if finding.is_needed else "no"
            print(f"{mark:5}{finding.subject}: {finding.detail}", flush=True)
            blocked |= finding.is_needed and not finding.works
    raise typer.Exit(int(blocked))
