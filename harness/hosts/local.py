"""An agent on this machine, over a pipe."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from harness.errors import UsageError
from harness.hosts.connection import ANSWERS, AgentConnection
from harness.rpc.channel import Channel
from harness.rpc.child import python_module


@contextmanager
def local_agent() -> Iterator[AgentConnection]:
    if sys.platform != "linux":
        raise UsageError("workers run only on Linux; name a Linux machine with --client-host ssh://HOST")
    # In its own session, so that Ctrl-C reaches the controller alone and the agent lives to clean up.
    process = subprocess.Popen(
        python_module("harness.agent"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )
    assert process.stdin is not None and process.stdout is not None
    channel = Channel(process.stdout, process.stdin, ANSWERS)
    connection = AgentConnection(channel, lambda _: "the harness's agent process has gone")
    try:
        yield connection
    finally:
        with suppress(BrokenPipeError):
            process.stdin.close()
        process.wait()
        connection.wait_for_end()
        process.stdout.close()
