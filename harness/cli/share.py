from typing import Any

from harness.cli import flags
from harness.cli.compare import compare
from harness.plan.options import OF_SWEEP, Options, default_tenants

_NOT_FOR_TENANTS = (*OF_SWEEP, "models", "command", "pattern")


@flags.with_options(
    (name for name in Options.__struct_fields__ if name not in _NOT_FOR_TENANTS),
    scenarios="Names, TOML files or product:scenario. Default: native,local.",
)
def share(
    run_dir: flags.RunDir = None, resume: flags.Resume = False, output_format: flags.Format = "md", **given: Any
) -> None:
    """Time tenants alone and together on one card, and print what they cost each other."""
    if not (given["tenants"] or resume):
        given["tenants"] = [default_tenants(given["llm_server"] is not None)]
    compare(run_dir, resume, output_format, **given)
