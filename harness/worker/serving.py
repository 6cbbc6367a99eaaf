"""A worker that starts an LLM server under the product, and sends it requests. It has no layer itself."""

import asyncio
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

from harness.errors import HarnessError
from harness.plan.model import LlmServer
from harness.results.records import Card, Evidence, Loaded, Turn
from harness.rpc import requests as rpc
from harness.rpc.child import serve_parent
from harness.worker import libraries
from harness.worker.completions import Client
from harness.worker.driver import ask_under_the_layer
from harness.worker.program import Program
from harness.worker.server_processes import ServerProcesses, require_loopback
from harness.worker.traffic import Traffic

_HOST = "127.0.0.1"
_READY_POLL_S = 0.05
# A client notices that its server has died before the kernel says so.
_DYING_S = 0.25
_FIRST_REQUESTS = 3
_Requests = rpc.Configure | rpc.Load | rpc.TakeTurn | rpc.KeepBusy | rpc.Rest | rpc.GiveEvidence | rpc.Unload


class _Worker:
    _program: Program
    _traffic: Traffic

    def __init__(self) -> None:
        self._loop = asyncio.Runner()
        self._is_busy = False
        self._traffics: dict[str, Traffic] = {}

    def meanwhile(self, has_request: Callable[[float], bool]) -> None:
        if self._is_busy:
            self._run(self._traffic.go_on_until(has_request))

    def handle(self, request: _Requests) -> object:
        match request:
            case rpc.Configure():
                return self._start(request)
            case rpc.Load():
                return self._run(self._load(request.workload))
            case rpc.TakeTurn():
                return self._run(self._turn(request))
            case rpc.KeepBusy():
                self._is_busy, self._traffic.seed = True, request.seed
                return None
            case rpc.Rest() | rpc.Unload():
                self._is_busy = False
                return self._run(self._traffic.drain())
            case rpc.GiveEvidence():
                return self._evidence()

    def _run[T](self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return self._loop.run(work)
        except HarnessError:
            with suppress(TimeoutExpired):
                self._program.process.wait(_DYING_S)
            self._require_running()
            raise

    def _require_running(self) -> None:
        if (code := self._program.process.poll()) is not None:
            advice = "; it must stay in the foreground" * (code == 0)
            raise HarnessError(f"the LLM server {self._program.ending()}{advice}")

    def _start(self, settings: rpc.Configure) -> Card | None:
        self._settings, workload = settings, settings.workloads[0]
        server = workload.source
        assert isinstance(server, LlmServer)
        # Before the server has taken the card's memory.
        self._driver, card = ask_under_the_layer(settings)
        if (line := server.line) is None:
            from harness.workloads.served import prepare_server

            line = prepare_server(Path(settings.scratch), settings.size, workload.dtype or "fp32", settings.seed)
        with socket.create_server((_HOST, 0)) as free:
            port = free.getsockname()[1]
        began = time.perf_counter()
        self._program = Program(settings, line, server.directory, port=port)
        self._run(self._wait_until_ready(server, port))
        self._start_s = time.perf_counter() - began
        return card

    async def _wait_until_ready(self, server: LlmServer, port: int) -> None:
        self._client = Client(f"http://{_HOST}:{port}", server, self._settings.seed)
        while not await self._client.is_ready():
            self._require_running()
            await asyncio.sleep(_READY_POLL_S)
        require_loopback(port)
        self._processes = ServerProcesses()
        # Some servers load their model only for the first request.
        await self._client.find_fields()

    async def _load(self, name: str) -> Loaded:
        """Its first requests go one at a time, whatever its concurrency, so that their text can be compared."""
        (workload,) = (each for each in self._settings.workloads if each.name == name)
        self._traffic = self._traffics.setdefault(name, Traffic(self._client, workload.concurrency))
        first = [await self._client.complete(f"{workload.concurrency} first {n}") for n in range(_FIRST_REQUESTS)]
        seconds = [(each.ended_ns - each.sent_ns) / 1e9 for each in first]
        return Loaded(
            load_s=self._start_s,
            first_step_s=seconds[0],
            step_s=min(seconds),
            outputs=[[], [], []],
            given_device=self._settings.device,
            devices=[],
            dtypes=[],
            replies=[each.reply for each in first],
        )

    async def _turn(self, request: rpc.TakeTurn) -> Turn:
        turn = await self._traffic.turn(request)
        if not self._is_busy:
            await self._traffic.drain()
        return turn

    def _evidence(self) -> Evidence:
        self._require_running()
        mapped, holds_gpu = self._processes.mapped_by_holders()
        found = [libraries.found_among(self._settings.watched_libraries, files) for files in mapped]
        anywhere = [name for name in self._settings.watched_libraries if any(name in each for each in found)]
        view = self._program.view()
        view.holds_gpu, view.lacking = holds_gpu, [name for name in anywhere if not all(name in each for each in found)]
        return Evidence([], anywhere, libraries.preload_names(), self._driver, program=view)


if __name__ == "__main__":
    worker = _Worker()
    serve_parent(_Requests, worker.handle, worker.meanwhile)
