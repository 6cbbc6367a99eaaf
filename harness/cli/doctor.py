import typer

from harness.cli import flags


def doctor(device: flags.Device = None, config: flags.Config = None, assignments: flags.Assignments = None) -> None:
    """Check the driver, the device, NVML, the shapers and the products. Exits 1 if nothing could be measured."""
    from harness.diagnosis import diagnose
    from harness.hosts.local import local_agent
    from harness.plan.config import product_vars

    settings = product_vars(config, tuple(assignments or ()))
    blocked = False
    with local_agent() as agent:
        for finding in diagnose(agent, device, settings):
            mark = "ok" if finding.works else "FAIL" if finding.is_needed else "no"
            print(f"{mark:5}{finding.subject}: {finding.detail}", flush=True)
            blocked |= finding.is_needed and not finding.works
    raise typer.Exit(int(blocked))
