import os
import secrets
import sys
from typing import Annotated, Any

from harness.cli import flags
from harness.cli.flags import text


@flags.with_options(["device"])
def serve(
    bind: Annotated[str, text("HOST", "Default: 127.0.0.1. Traffic is not encrypted.")] = "127.0.0.1",
    port: Annotated[int, text("PORT", "Default: 9730.")] = 9730,
    **given: Any,
) -> None:
    """Run the built-in remote GPU's server, for `compare --server`. Clients need its HARNESS_VGPU_TOKEN."""
    from harness.errors import UsageError
    from harness.hosts.capabilities import AgentCapabilities
    from harness.hosts.local import local_agent
    from harness.plan.resolve import resolve_device
    from harness.rpc.child import python_module
    from harness.worker.threads import ONE_THREAD

    with local_agent() as agent:
        capabilities = AgentCapabilities(agent)
        device = resolve_device(given["device"], capabilities)
        if device != "cpu" and (problem := capabilities.device_problem(device)):
            raise UsageError(f"cannot use {device}: {problem}")
    if not os.environ.get("HARNESS_VGPU_TOKEN"):
        os.environ["HARNESS_VGPU_TOKEN"] = token = secrets.token_hex(16)
        print(f"On the client: export HARNESS_VGPU_TOKEN={token}", file=sys.stderr, flush=True)
    command = [*python_module("harness.builtin.server"), "--device", device, "--bind", bind, "--port", str(port)]
    os.execve(sys.executable, command, os.environ | ONE_THREAD)
