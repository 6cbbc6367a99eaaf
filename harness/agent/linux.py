"""System calls that Python does not wrap, and a fork that ends with its parent."""

import ctypes
import os
import signal
import traceback
from collections.abc import Callable

PR_SET_PDEATHSIG = 1
PR_SET_NAME = 15
PR_SET_TIMERSLACK = 29
PR_SET_CHILD_SUBREAPER = 36

_libc = ctypes.CDLL(None, use_errno=True)


def prctl(option: int, value: int) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def set_name(name: str) -> None:
    """As top shows it. The kernel keeps 15 bytes."""
    _check(_libc.prctl(PR_SET_NAME, name.encode()))


def run_in_child(function: Callable[[], None]) -> None:
    """A process and not a thread, which would wait on the interpreter's lock in the middle of a delay."""
    parent = os.getpid()
    if os.fork():
        return
    try:
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() == parent:
            function()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _check(result: int) -> None:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
