"""Answers a controller's requests."""

import functools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness.agent import machine
from harness.agent.cores import assign_cores
from harness.agent.environment import Environment
from harness.agent.forking import TORCH, ForkServers, ForkServersByRound
from harness.agent.network import discovery
from harness.agent.network.remote_control import LinkControl
from harness.agent.process import Process, Responder
from harness.agent.scenario import LinkAndServer, RunContext
from harness.agent.telemetry import CardReader, check_nvml
from harness.agent.worker import Worker
from harness.plan.model import HubModel
from harness.plan.redaction import redact
from harness.plan.secrets import secrets_of
from harness.results.records import WorkerId
from harness.rpc import requests as rpc
from harness.rpc.child import FaultError, fault_from, python_module
from harness.rpc.requests import Request, Response
from harness.worker.libraries import found_among, mapped_files
from harness.worker.limits import usable_bytes

# Long enough to download a large model.
_CHECK_TIMEOUT_S = 3600
# NVML averages utilisation over up to a second.
_UTILISATION_PERIOD_S = 1.2
# Unlike a card's, the host's memory must keep room for every other program.
_HOST_MEMORY_SHARE = 0.5


class Service:
    _run: RunContext

    def __init__(self) -> None:
        self._scenarios: dict[str, LinkAndServer] = {}
        self._workers: dict[WorkerId, Worker] = {}
        self._card: CardReader | None = None
        self._fork_servers = ForkServersByRound()
        self._links_fork_servers = ForkServers()
        self._last_busy = 0.0

    def respond_to(self, batch: rpc.Batch) -> list[Response]:
        if not batch.in_order:
            with ThreadPoolExecutor(max(len(batch.requests), 1)) as pool:
                return list(pool.map(self._respond, batch.requests))
        responses = []
        for request in batch.requests:
            responses.append(self._respond(request))
            if responses[-1].fault:
                break
        return responses

    def _respond(self, request: rpc.AgentRequest) -> Response:
        try:
            return Response(self._handle(request))
        except Exception as error:
            return Response(fault=fault_from(error))

    def _handle(self, request: rpc.AgentRequest) -> object:
        match request:
            case rpc.Survey():
                return machine.survey()
            case rpc.CheckDevice():
                return self._ask_a_native_worker(request)
            case rpc.CheckWorkload(workload):
                machine.check_workload(workload)
                return self._ask_a_native_worker(request) if isinstance(workload.source, HubModel) else None
            case rpc.CheckNvml():
                return check_nvml()
            case rpc.CheckNetwork(network):
                with closing(LinkControl(network, self._links_fork_servers)) as link:
                    return link.ask(request)
            case rpc.CheckInstall(layer, with_libraries):
                machine.check_install(layer, with_libraries)
                return None
            case rpc.ListenOnce(password):
                return discovery.listen_once(password)
            case rpc.ConnectOnce(addresses, port, password):
                return discovery.connect_once(addresses, port, password)
            case rpc.FindConnection(port):
                return discovery.network_to(port)
            case rpc.FindLibraries(patterns):
                return found_among(patterns, mapped_files(os.getpid()))
            case rpc.Prepare(plan, card, token, files):
                self._card = CardReader.find(card.uuid if card else None)
                token = token or os.environ.get("HARNESS_VGPU_TOKEN", "")
                forks = self._fork_servers, self._links_fork_servers
                cores = assign_cores(len(plan.tenants) or 1)
                self._run = RunContext(plan, cores, self._card, token, secrets_of(plan), files, *forks)
                self._scenarios = {scenario.name: LinkAndServer(scenario, self._run) for scenario in plan.scenarios}
                return self._card is not None
            case rpc.ReadIdleCard():
                is_rested = time.monotonic() - self._last_busy > _UTILISATION_PERIOD_S
                return self._card and self._card.idle(with_utilisation=is_rested)
            case rpc.ReadFreeMemory():
                if self._run.plan.device == "cpu":
                    return int(usable_bytes() * _HOST_MEMORY_SHARE)
                return self._card and self._card.free_bytes()
            case rpc.BeginRound():
                self._begin_round(request)
                return None
            case _:
                return self._in_scenario(request)

    def _begin_round(self, request: rpc.BeginRound) -> None:
        plan = self._run.plan
        kinds = {
            (each.layer.product if each.layer else each.name, plan.share_of(each, tenant))
            for each in plan.scenarios
            for tenant in plan.tenant_numbers or [1]
        }
        self._fork_servers.begin_round(len(kinds), request.left_s)
        deadline = time.monotonic() + plan.timeout_s
        with ThreadPoolExecutor(len(request.coming) or 1) as pool:
            # Whatever goes wrong does so again when that worker starts, and is then its fault.
            for each in request.coming:
                pool.submit(Worker(self._scenarios[each.scenario]).fork_server, each, deadline)

    def _in_scenario(self, request: rpc.ScenarioRequest | rpc.WorkerRequest) -> object:
        shared = self._scenarios[request.scenario]
        if isinstance(request, rpc.StartWorker):
            self._workers[request.worker] = Worker(shared)
        elif isinstance(request, rpc.Stop):
            self._last_busy = time.monotonic()
        try:
            if isinstance(request, rpc.ToWorker):
                return self._workers[request.worker].handle(request)
            return shared.handle(request)
        except FaultError as error:
            error.fault.cause = redact(error.fault.cause, shared.secrets)
            raise

    def _ask_a_native_worker[T](self, request: Request[T]) -> T:
        environment, deadline = Environment(None, device="", scratch="", token=""), time.monotonic() + _CHECK_TIMEOUT_S
        env, secrets = environment.variables({}), environment.secrets
        forks = self._fork_servers.find(lambda servers: servers.find((TORCH,), env, secrets, deadline))
        command = python_module("harness.worker")
        worker = Responder(
            functools.partial(Process, "worker", command, env, secrets, fork_server=forks.socket if forks else None)
        )
        try:
            return worker.ask(request, deadline)
        finally:
            worker.stop()
