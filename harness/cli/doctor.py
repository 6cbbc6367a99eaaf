from contextlib import closing

import typer

from harness.cli import flags


def doctor(
    device: flags.Device = None,
    client_host: flags.ClientHost = None,
    config: flags.Config = None,
    assignments: flags.Assignments = None,
) -> None:
    """Check the driver, the device, NVML, the shapers and the products. Exits 1 if nothing could be measured."""
    from harness.diagnosis import diagnose
    from harness.plan.options import Options

    options = Options(device=device, client_host=client_host, config=config, set=tuple(assignments or ()))
    blocked = False
    with closing(diagnose(options)) as findings:
        for finding in findings:
            mark = "ok" if finding.works else "FAIL" if finding.is_needed else "no"
            print(f"{mark:5}{finding.subject}: {finding.detail}", flush=True)
            blocked |= finding.is_needed and not finding.works
    raise typer.Exit(int(blocked))
