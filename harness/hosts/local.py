"""An agent on this machine, over a pipe."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from harness.hosts.connection import AgentConnection
from harness.protocol import Agent


@contextmanager
def local_agent() -> Iterator[Agent]:
    # In its own session, so that Ctrl-C reaches the controller alone and the agent lives to clean up.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "harness.agent"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdin is not None and process.stdout is not None
    try:
        yield AgentConnection(process.stdout, process.stdin)
    finally:
        process.stdout.close()
        with suppress(BrokenPipeError):
            process.stdin.close()
        process.wait()
