import os
import signal
import traceback
from collections.abc import Callable

from harness.agent import linux


def run_in_child(function: Callable[[], None]) -> None:
    """A process and not a thread, which would wait on the interpreter's lock in the middle of a delay."""
    parent = os.getpid()
    if os.fork():
        return
    try:
        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == parent:
            function()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
