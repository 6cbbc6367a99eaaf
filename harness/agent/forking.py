"""The agent's fork servers: one for each environment and set of imports, started when it is first needed."""

import select
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Sequence

from harness.agent.fork_server import READY
from harness.agent.process import Process
from harness.rpc.child import python_module

# It imports torch, and nothing that a user's file might want to configure first.
TORCH = "harness.worker.runner"


class ForkServer:
    def __init__(
        self,
        env: dict[str, str],
        secrets: set[str],
        watched: Sequence[str],
        modules: Sequence[str],
        base: "ForkServer | None",
        deadline: float,
    ) -> None:
        began = time.monotonic()
        ours, theirs = socket.socketpair()
        self.socket: socket.socket = ours
        with theirs:
            command = [*python_module("harness.agent.fork_server"), *modules]
            self.process = Process(
                "imports",
                command,
                env,
                secrets,
                watched,
                theirs.fileno(),
                base.socket if base else None,
                forks_keepers=True,
            )
        has_answered = select.select([ours], [], [], max(deadline - time.monotonic(), 0))[0]
        self._is_ready = bool(has_answered) and ours.recv(1) == READY
        self.imports_s: float = time.monotonic() - began + (base.imports_s if base else 0)
        if not self._is_ready:
            self.process.stop()

    @property
    def is_usable(self) -> bool:
        # A forbidden message must be printed by the worker that it counts against.
        return self._is_ready and self.process.is_alive() and not self.process.output.printed

    def give_up(self) -> None:
        """Its forks that are running go on."""
        self._is_ready = False


class ForkServers:
    def __init__(self) -> None:
        self._servers: dict[object, ForkServer] = {}
        self._starting: dict[object, threading.Lock] = defaultdict(threading.Lock)

    def find(
        self,
        modules: tuple[str, ...],
        env: dict[str, str],
        secrets: set[str],
        deadline: float,
        watched: Sequence[str] = (),
        owner: str | None = None,
    ) -> ForkServer | None:
        """None if processes have to start afresh. One that has an `owner` is shared with no other."""
        base = self.find(modules[:1], env, secrets, deadline, watched, owner) if modules[1:] else None
        if modules[1:] and not base:
            return None
        key = (frozenset(env.items()), modules, tuple(watched), owner)
        with self._starting[key]:
            if key not in self._servers:
                self._servers[key] = ForkServer(env, secrets, watched, modules, base, deadline)
        return self._servers[key] if self._servers[key].is_usable else None
