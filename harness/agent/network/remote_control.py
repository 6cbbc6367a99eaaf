"""The agent's handle on a link. The link lives in a process of its own, and its namespaces die with it."""

import functools
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from harness.agent.forking import ForkServers
from harness.agent.network.messages import Hold, Restore, Undelay
from harness.agent.process import Process, Responder
from harness.plan.model import Network
from harness.plan.redaction import secrets_in
from harness.rpc.child import python_module
from harness.rpc.requests import Request

_TIMEOUT_S = 180
_IMPORTS = ("harness.agent.network.netem",)


class LinkControl:
    def __init__(self, network: Network, fork_servers: ForkServers | None = None) -> None:
        self.network = network
        command = python_module("harness.agent.network.owner")
        env, secrets = dict(os.environ), secrets_in(os.environ)
        forks = fork_servers and fork_servers.find(_IMPORTS, env, secrets, time.monotonic() + _TIMEOUT_S)
        undo = [*python_module("harness.agent.network.interface"), network.interface] if network.interface else []
        self._owner = Responder(
            functools.partial(
                Process, "link", command, env, secrets, fork_server=forks.socket if forks else None, undo=undo
            )
        )
        self.process = self._owner.process
        # Tenants on one link ask at the same time.
        self._asking = threading.Lock()

    def ask[T](self, request: Request[T]) -> T:
        with self._asking:
            return self._owner.ask(request, time.monotonic() + _TIMEOUT_S)

    @contextmanager
    def changed(self, change: Hold | Undelay) -> Iterator[None]:
        self.ask(change)
        try:
            yield
        finally:
            self.ask(Restore())

    def close(self) -> None:
        self._owner.stop()
