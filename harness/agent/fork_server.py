"""Imports the modules in its arguments, then forks a keeper for each request. A fork starts in a tenth of the time.

The first module must leave this process fit to fork. Any other that does not is left for the forks to import.
"""

import gc
import importlib
import os
import runpy
import signal
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from harness.agent import keeper, linux
from harness.rpc.child import module_in

READY = b"+"


def _holds_only_files() -> bool:
    """A connection or a device that is open, as once CUDA has started, would be shared by all the forks."""
    opened = (path for path in Path("/proc/self/fd").iterdir() if int(path.name) > 2 and path.exists())
    return all(path.is_file() or path.resolve().name in ("null", "urandom") for path in opened)


def _import_if_harmless(module: str) -> None:
    """An import cannot be undone, so a fork tries it, and carries on in this one's place if all is well."""
    if child := os.fork():
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0:
            os._exit(0)
        return
    with suppress(Exception):
        importlib.import_module(module)
        if _holds_only_files():
            # Its exit tells the one that waits, so it too must hand over to a fork.
            if os.fork():
                os._exit(0)
            return
    os._exit(1)


def _fork_module(words: list[str], env: dict[str, str], private: tuple[int, ...]) -> int:
    if child := os.fork():
        return child
    code: object = 1
    try:
        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
        for descriptor in private:
            os.close(descriptor)
        os.environ.clear()
        os.environ.update(env)
        module, *sys.argv[1:] = module_in(words)
        linux.set_name(f"harness-{module.rpartition('.')[2]}")  # All forks have one command line.
        runpy.run_module(module, run_name="__main__", alter_sys=True)
        code = 0
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException:
        traceback.print_exc()
    os._exit(code if isinstance(code, int) else 1)


def _become_keeper(stdin: int, output: int, lifeline: int, status: int) -> NoReturn:
    """It writes its process id to `status`, and at the end the exit code."""
    try:
        os.setsid()
        linux.set_name("harness-keeper")
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for source, target in ((stdin, 0), (output, 1), (output, 2)):
            os.dup2(source, target)
        os.close(stdin)
        os.close(output)
        os.write(status, b"%d\n" % os.getpid())
        code = keeper.keep(lifeline, lambda words, env: _fork_module(words, env, (lifeline, status)))
        os.write(status, b"%d\n" % code)
    finally:
        os._exit(0)


def main() -> None:
    # Collecting while importing takes a quarter of start-up and frees nothing.
    gc.disable()
    importlib.import_module(sys.argv[1])
    # A fork has no threads but its own, and one that a product has started may be its limiter.
    if len(list(Path("/proc/self/task").iterdir())) > 1 or not _holds_only_files():
        sys.exit("a library has started a thread or opened a device, so workers start afresh")
    for module in sys.argv[2:]:
        _import_if_harmless(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the keepers.
    agent = socket.socket(fileno=0)
    agent.sendall(READY)
    while descriptors := socket.recv_fds(agent, 1, 4)[1]:
        if not os.fork():
            agent.detach()
            _become_keeper(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


if __name__ == "__main__":
    main()
