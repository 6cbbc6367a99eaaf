"""Runs one command for the agent, and ends it with all its descendants when the agent lets go or dies.

The order arrives on a pipe, the lifeline. The kernel closes the agent's end even after SIGKILL.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any, TypedDict

import psutil

from harness.agent import linux

_GRACE_S = 2.0
_CANNOT_START = 127


class Order(TypedDict):
    command: list[str]
    env: dict[str, str]
    namespaces: list[str]
    cores: list[int] | None
    scratch: str | None


def end_descendants() -> None:
    """The caller is a subreaper, so processes that detach themselves are still its descendants."""
    deadline = time.monotonic() + _GRACE_S
    asked: set[psutil.Process] = set()
    while alive := [process for process in psutil.Process().children(recursive=True) if _is_running(process)]:
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
                    process.resume()
        asked.update(alive)
        time.sleep(0.005)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def _start(order: Order) -> "subprocess.Popen[bytes]":
    for descriptor in [os.open(path, os.O_RDONLY) for path in order["namespaces"]]:
        linux.setns(descriptor)
    if order["cores"]:
        os.sched_setaffinity(0, order["cores"])
    return subprocess.Popen(
        order["command"], env=order["env"], preexec_fn=lambda: linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    )


def _wait(command: int) -> int:
    """The command's exit code, as a shell gives it. A daemon that it left behind counts as still running."""
    with suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == command and (code := os.waitstatus_to_exitcode(status)):
                return code if code > 0 else 128 - code
    return 0


def _end_when_released(lifeline: Any) -> None:
    lifeline.read()
    end_descendants()


def main() -> None:
    lifeline = os.fdopen(int(sys.argv[1]), "rb")
    line = lifeline.readline()
    if not line.endswith(b"\n"):
        return
    order: Order = json.loads(line)
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    try:
        command = _start(order)
    except OSError as error:
        print(f"cannot start {order['command'][0]}: {error.strerror}", flush=True)
        os._exit(_CANNOT_START)
    os.close(0)  # The agent sees the command's end of its channel close.
    os.open(os.devnull, os.O_RDONLY)
    threading.Thread(target=_end_when_released, args=(lifeline,), daemon=True).start()
    code = _wait(command.pid)
    end_descendants()
    with suppress(ChildProcessError):
        while True:
            os.wait()
    if order["scratch"]:
        shutil.rmtree(order["scratch"], ignore_errors=True)
    os._exit(code)


if __name__ == "__main__":
    main()
