import typer

from harness.cli import flags
from harness.cli.measuring import measure_and_print


def compare(
    context: typer.Context,
    scenarios: flags.Scenarios = None,
    models: flags.Models = None,
    vgpu: flags.Vgpu = None,
    device: flags.Device = None,
    size: flags.Size = None,
    dtype: flags.DType = None,
    shaper: flags.Shaper = None,
    ci_width: flags.CiWidth = None,
    time_budget: flags.TimeBudget = None,
    timeout: flags.Timeout = None,
    command: flags.Command = None,
    pattern: flags.Pattern = None,
    server: flags.Server = None,
    interface: flags.Interface = None,
    client_host: flags.ClientHost = None,
    server_host: flags.ServerHost = None,
    config: flags.Config = None,
    assignments: flags.Assignments = None,
    run_dir: flags.RunDir = None,
    resume: flags.Resume = False,
    output_format: flags.Format = "md",
) -> None:
    """Time models natively and under each scenario, and print the losses."""
    measure_and_print(context.params)
