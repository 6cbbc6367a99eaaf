"""The agent's fork servers: one for each environment and set of imports, started when it is first needed."""

import select
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from harness.agent.fork_server import READY
from harness.agent.process import Process
from harness.rpc.child import python_module
from harness.worker.limits import usable_bytes, usable_cores

# It imports torch, and nothing that a user's file might want to configure first.
TORCH = "harness.worker.runner"

_MAX_SETS = 8
# Four times what one takes, which leaves the models their room.
_BYTES_A_SERVER = 2.5e9
# Sets that have all had a round are replaced once they have lived this many times as long as their imports took.
_LIFE_IN_IMPORTS = 8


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

    @property
    def imports_s(self) -> float:
        return max((server.imports_s for server in self._servers.values()), default=0.0)

    def stop(self) -> None:
        for server in reversed(self._servers.values()):
            server.process.stop()
            server.socket.close()


class ForkServersByRound:
    """All the forks of one process are quicker or slower together, by a percent or two that no interval would show.

    So rounds take turns at several sets of fork servers, which do their imports side by side on spare cores.
    """

    def __init__(self) -> None:
        self._sets = [ForkServers()]
        self._rounds = 0
        self._began = time.monotonic()

    def begin_round(self, servers_a_set: int, left_s: float) -> None:
        imports_s = max(each.imports_s for each in self._sets)
        is_affordable = min(time.monotonic() - self._began, 2 * left_s) > _LIFE_IN_IMPORTS * imports_s
        if self._rounds >= len(self._sets) and is_affordable:
            for each in self._sets:
                each.stop()
            self._sets, self._rounds, self._began = [], 0, time.monotonic()
        if not self._rounds:
            room = int(min(usable_cores(), usable_bytes() / _BYTES_A_SERVER) / servers_a_set)
            self._sets += [ForkServers() for _ in range(len(self._sets), max(min(room, _MAX_SETS), 1))]
        self._rounds += 1

    def find(self, ask: Callable[[ForkServers], ForkServer | None]) -> ForkServer | None:
        """This round's. The other sets start theirs too, since nothing may start once steps are being timed."""
        with ThreadPoolExecutor(len(self._sets)) as pool:
            return list(pool.map(ask, self._sets))[(self._rounds - 1) % len(self._sets)]
