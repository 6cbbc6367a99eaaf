"""A child of the agent, under its keeper."""

import io
import json
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Unpack, cast

import psutil

from harness.agent.disturbances import PauseWatch
from harness.agent.forked_keeper import ForkedKeeper
from harness.agent.keeper import ProcessSpec
from harness.agent.output import FLOOD_BYTES, Output
from harness.results.records import Fault
from harness.rpc.channel import Channel
from harness.rpc.child import FaultError, fault_with, python_module
from harness.rpc.requests import Request, Response, answer_to

# A worker can notice that its server has died before the server's keeper has said so.
DYING_S = 0.25

_POLL_S = 0.1
_TCP_LISTEN = "0A"

_started: set["Process"] = set()


def stop_all() -> None:
    processes = list(_started)
    for process in processes:
        process.release()
    for process in processes:
        process.stop()


class Process:
    def __init__(
        self,
        role: str,
        command: Sequence[str],
        env: dict[str, str],
        secrets: set[str],
        watched_messages: Sequence[str] = (),
        stdin: int = subprocess.DEVNULL,
        fork_server: socket.socket | None = None,
        **spec: Unpack[ProcessSpec],
    ) -> None:
        self.role = role
        lifeline, held_end = os.pipe()
        self._lifeline = os.fdopen(held_end, "wb", buffering=0)
        self._keeper = ForkedKeeper(fork_server, stdin, lifeline) if fork_server else _fresh_keeper(stdin, lifeline)
        os.close(lifeline)
        self._undo, self._env = spec.get("undo"), env
        with suppress(BrokenPipeError):  # require_alive() says why.
            self._lifeline.write(json.dumps([list(command), env, spec]).encode() + b"\n")
        self.output = Output(cast(io.BufferedReader, self._keeper.stdout), secrets, watched_messages, self.release)
        _started.add(self)

    def release(self) -> None:
        self._lifeline.close()

    def stop(self) -> None:
        self.release()
        self._keeper.wait()
        if self._keeper.returncode == -signal.SIGKILL and self._undo:
            subprocess.run(self._undo, env=self._env, capture_output=True)
        _started.discard(self)
        self.output.wait_for_end()

    def succeeds_by(self, deadline: float) -> bool:
        try:
            return self._keeper.wait(max(deadline - time.monotonic(), 0)) == 0
        except subprocess.TimeoutExpired:
            return False
        finally:
            self.stop()

    def is_alive(self) -> bool:
        return self._keeper.poll() is None

    def require_alive(self, grace_s: float = 0.0) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._keeper.wait(grace_s)
        if self.output.flooded:
            raise FaultError(fault_with(f"the {self.role} flooded its output: over {FLOOD_BYTES >> 20} MiB"))
        if (code := self._keeper.poll()) is not None:
            self.output.wait_for_end()
            raise FaultError(fault_with(f"the {self.role} {_ending(code)}{self._last_words()}"))

    def timed_out(self, doing: str) -> FaultError:
        return FaultError(Fault(status="timeout", cause=f"the {self.role} did not {doing} within --timeout"))

    def listens_on(self, port: int) -> bool:
        """Read from the kernel, since a trial connection could be the only one that a server accepts."""
        for table in ("tcp", "tcp6"):
            with suppress(OSError), open(f"/proc/{self._keeper.pid}/net/{table}") as sockets:  # noqa: PTH123
                for _, local, _, state, *_ in map(str.split, sockets):
                    if state == _TCP_LISTEN and local.endswith(f":{port:04X}"):
                        return True
        return False

    def members(self) -> list[psutil.Process]:
        try:
            return psutil.Process(self._keeper.pid).children(recursive=True) if self.is_alive() else []
        except psutil.NoSuchProcess:
            return []

    @contextmanager
    def frozen(self) -> Iterator[None]:
        members = self.members()
        _signal_all(members, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal_all(members, signal.SIGCONT)

    def _last_words(self) -> str:
        line = self.output.last_line()
        return f": {line}" if line else ""


class Responder:
    """A child that answers requests."""

    def __init__(self, start: Callable[..., Process]) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.process = start(stdin=theirs.fileno())
        self._stream = self._socket.makefile("rwb")
        self._channel = Channel(self._stream, self._stream, Response)  # type: ignore[arg-type]

    def ask[T](self, request: Request[T], deadline: float, needs: Process | None = None) -> T:
        self.send(request)
        return self.answer(request, deadline, needs)

    def send[T](self, request: Request[T]) -> None:
        with suppress(ConnectionError):  # answer() says why.
            self._channel.send(request)

    def answer[T](
        self, request: Request[T], deadline: float, needs: Process | None = None, pauses: PauseWatch | None = None
    ) -> T:
        """A fault of the process that it `needs` is the cause of this one's."""
        watched = [process for process in (needs, self.process) if process]
        while True:
            is_waiting = not select.select([self._socket], [], [], _POLL_S)[0]
            if pauses:
                pauses.look(_POLL_S, is_waiting)
            if not is_waiting:
                break
            for process in watched:
                process.require_alive()
            if time.monotonic() > deadline:
                raise self.process.timed_out("answer")
        try:
            self._socket.settimeout(max(deadline - time.monotonic(), DYING_S))
            answer = answer_to(request, self._channel.receive())
        except TimeoutError:
            raise self.process.timed_out("answer") from None
        except (EOFError, ConnectionError):
            answer = fault_with(f"the {self.process.role} closed its channel")
            self.process.require_alive(grace_s=5)
        if needs:
            # Some clients carry on natively when their server dies.
            needs.require_alive(grace_s=DYING_S if isinstance(answer, Fault) else 0)
        if isinstance(answer, Fault):
            self.process.require_alive()
            raise FaultError(answer)
        return answer

    def stop(self) -> None:
        self.process.stop()
        with suppress(ConnectionError):
            self._stream.close()
        self._socket.close()


def _fresh_keeper(stdin: int, lifeline: int) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [*python_module("harness.agent.keeper"), str(lifeline)],
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[lifeline],
        start_new_session=True,
    )


def _ending(code: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-code if code < 0 else code - 128).name}"
    return f"exited with code {code}"


def _signal_all(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
