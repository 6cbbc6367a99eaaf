"""Runs one command for the agent, and ends it with all its descendants when the agent lets go or dies.

Its spec arrives on a pipe, the lifeline. The kernel closes the agent's end even after SIGKILL.
"""

import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

import psutil

from harness.agent import linux

_GRACE_S = 2.0
_STOP_TIMEOUT_S = 10
_CANNOT_START = 127

_command: "subprocess.Popen[bytes]"


class ProcessSpec(TypedDict, total=False):
    namespaces: Sequence[str]
    cores: list[int] | None
    scratch: str | None
    # Commands to run before its processes are signalled, and after they have gone.
    stop: list[str]
    undo: list[str]
    # Its descendants in other sessions are keepers, which have their own clean-up to finish.
    forks_keepers: bool


def end_descendants(only: Callable[[psutil.Process], bool] = lambda _: True) -> None:
    """The caller is a subreaper, so processes that detach themselves are still its descendants."""
    deadline = time.monotonic() + _GRACE_S
    asked: set[psutil.Process] = set()
    while alive := list(filter(only, _descendants())):
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked:
                    process.terminate()
                    process.resume()
        asked.update(alive)
        time.sleep(0.005)


def _descendants() -> list[psutil.Process]:
    return [process for process in psutil.Process().children(recursive=True) if _is_running(process)]


def _is_in_own_session(process: psutil.Process) -> bool:
    with suppress(ProcessLookupError):
        return os.getsid(process.pid) == os.getsid(0)
    return False


def _let_keepers_finish() -> None:
    end_descendants(_is_in_own_session)
    deadline = time.monotonic() + _GRACE_S + 2 * _STOP_TIMEOUT_S
    while _descendants() and time.monotonic() < deadline:
        time.sleep(0.005)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def _execute(words: list[str], env: dict[str, str]) -> int:
    global _command  # Popen would reap a child that it has lost sight of.
    _command = subprocess.Popen(words, env=env, preexec_fn=lambda: linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL))
    return _command.pid


def _enter(spec: ProcessSpec) -> None:
    for descriptor in [os.open(path, os.O_RDONLY) for path in spec.get("namespaces", ())]:
        os.setns(descriptor)
        os.close(descriptor)
    if cores := spec.get("cores"):
        os.sched_setaffinity(0, cores)


def _wait(command: int) -> int:
    """The command's exit code, as a shell gives it. A daemon that it left behind counts as still running."""
    with suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == command and (code := os.waitstatus_to_exitcode(status)):
                return code if code > 0 else 128 - code
    return 0


def _run_briefly(command: list[str] | None, env: dict[str, str]) -> None:
    if command:
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(command, env=env, timeout=_STOP_TIMEOUT_S)


def keep(lifeline_descriptor: int, start: Callable[[list[str], dict[str, str]], int]) -> int:
    """`start` gives the command's process id, and this its exit code."""
    lifeline = os.fdopen(lifeline_descriptor, "rb", closefd=False)
    line = lifeline.readline()
    if not line.endswith(b"\n"):
        return 0
    words, env, spec = json.loads(line)
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    try:
        if scratch := spec.get("scratch"):
            Path(scratch).mkdir(0o700, exist_ok=True)
        _enter(spec)
        command = start(words, env)
    except OSError as error:
        print(f"cannot start {words[0]}: {error.strerror}", flush=True)
        return _CANNOT_START
    os.close(0)  # The agent sees the command's end of its channel close.
    os.open(os.devnull, os.O_RDONLY)
    # The exit code. Nothing more is written to the lifeline, so its end gives 0.
    endings: queue.SimpleQueue[int] = queue.SimpleQueue()
    threading.Thread(target=lambda: endings.put(_wait(command)), daemon=True).start()
    threading.Thread(target=lambda: endings.put(len(lifeline.read())), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: endings.put(0))
    code = endings.get()
    _run_briefly(spec.get("stop"), env)
    if spec.get("forks_keepers"):
        _let_keepers_finish()
    end_descendants()
    _run_briefly(spec.get("undo"), env)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    if spec.get("scratch"):
        shutil.rmtree(spec["scratch"], ignore_errors=True)
    return code


if __name__ == "__main__":
    os._exit(keep(int(sys.argv[1]), _execute))
