"""How the harness starts its own programs, and the loop in which they answer."""

import re
import sys
import traceback
from collections.abc import Callable
from typing import Any, Literal

from harness.errors import HarnessError
from harness.results.records import Fault
from harness.rpc.channel import Channel
from harness.rpc.requests import Response

_OUT_OF_MEMORY = re.compile(r"out of memory|MemoryError|ALLOC_FAILED|can't allocate memory", re.I)


def python_module(name: str) -> list[str]:
    # -P keeps files in the working directory from shadowing the harness and its libraries.
    return [sys.executable, "-P", "-m", name]


def module_in(command: list[str]) -> list[str]:
    """The module and its arguments, if the command is one of `python_module`'s. Otherwise nothing."""
    return command[3:] if command[3:] and command[:4] == python_module(command[3]) else []


class FaultError(Exception):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.cause)
        self.fault = fault


def fault_with(cause: str, status: Literal["failed", "unsupported"] = "failed") -> Fault:
    return Fault(status=status, cause=cause, out_of_memory=bool(_OUT_OF_MEMORY.search(cause)))


def fault_from(error: BaseException) -> Fault:
    if isinstance(error, FaultError):
        return error.fault
    if isinstance(error, SystemExit):
        advice = 'if it parses arguments when it is imported, put that under `if __name__ == "__main__":`'
        return fault_with(f"the workload called sys.exit({error.code!r}); {advice}")
    message = str(error).strip().partition("\n")[0]
    cause = message if isinstance(error, HarnessError) else f"{type(error).__name__}: {message}"
    return fault_with(cause, "unsupported" if isinstance(error, NotImplementedError) else "failed")


def serve_parent(
    requests: Any,
    handle: Callable[[Any], object],
    meanwhile: Callable[[Callable[[float], bool]], None] = lambda has_request: None,
) -> None:
    """`meanwhile` runs between requests. Its fault is the answer to the next one."""
    channel = Channel.to_parent(requests)
    while True:
        between = _response_of(meanwhile, channel.has_message)
        try:
            request = channel.receive()
        except EOFError:
            return
        channel.send(between if between.fault else _response_of(handle, request))


def _response_of(function: Callable[[Any], object], argument: object) -> Response:
    try:
        return Response(function(argument))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return Response(fault=fault_from(error))
