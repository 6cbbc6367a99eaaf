"""Answers a controller's requests."""

import functools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from harness import protocol
from harness.agent import machine
from harness.agent.cores import assign_cores
from harness.agent.environment import Environment
from harness.agent.network import knock, messages
from harness.agent.network.remote_control import LinkControl
from harness.agent.process import Process, Responder
from harness.agent.station import Site, Station
from harness.agent.telemetry import CardReader, check_nvml
from harness.interpreter import python_module
from harness.plan.model import HubModel
from harness.plan.secrets import secrets_of
from harness.protocol import Request, Response
from harness.results.records import IdleCard
from harness.serving import fault_from

T = TypeVar("T")

# Long enough to download a large model.
_CHECK_TIMEOUT_S = 3600
# NVML averages utilisation over up to a second.
_UTILISATION_PERIOD_S = 1.2


class Service:
    def __init__(self) -> None:
        self._stations: dict[str, Station] = {}
        self._card: CardReader | None = None
        self._last_busy = 0.0

    def respond_to(self, batch: protocol.Batch) -> list[Response]:
        if not batch.in_order:
            with ThreadPoolExecutor(max(len(batch.requests), 1)) as pool:
                return list(pool.map(self._respond, batch.requests))
        responses = []
        for request in batch.requests:
            responses.append(self._respond(request))
            if responses[-1].fault:
                break
        return responses

    def _respond(self, request: protocol.AgentRequest) -> Response:
        try:
            return Response(self._handle(request))
        except Exception as error:
            return Response(fault=fault_from(error))

    def _handle(self, request: protocol.AgentRequest) -> object:
        match request:
            case protocol.Survey():
                return machine.survey()
            case protocol.CheckDevice():
                return _ask_a_native_worker(request)
            case protocol.CheckWorkload(workload):
                machine.check_workload(workload)
                return _ask_a_native_worker(request) if isinstance(workload.source, HubModel) else None
            case protocol.CheckNvml():
                return check_nvml()
            case protocol.CheckNetwork(network, private):
                with closing(LinkControl(network)) as link:
                    return link.ask(messages.Try(network, private))
            case protocol.CheckInstall(layer, with_libraries):
                machine.check_install(layer, with_libraries)
                return None
            case protocol.ExpectKnock(password):
                return knock.expect_knock(password)
            case protocol.Knock(addresses, port, password):
                return knock.knock(addresses, port, password)
            case protocol.Prepare():
                self._prepare(request)
                return None
            case protocol.ReadIdleCard():
                return self._read_idle_card()
            case _:
                if isinstance(request, protocol.Unload):
                    self._last_busy = time.monotonic()
                return self._stations[request.scenario].handle(request)

    def _prepare(self, request: protocol.Prepare) -> None:
        plan, card = request.plan, request.card
        if plan.in_pods and card and not CardReader.find(card.uuid):
            # This pod was given another of its node's cards than the run's first pod.
            card = _ask_a_native_worker(protocol.CheckDevice(plan.device))
        self._card = CardReader.find(card.uuid if card else None)
        token = request.token or os.environ.get("HARNESS_VGPU_TOKEN", "")
        pods_card = card if plan.in_pods else None
        site = Site(plan, assign_cores(), self._card, pods_card, token, secrets_of(plan), request.sources)
        self._stations = {scenario.name: Station(scenario, site) for scenario in plan.scenarios}

    def _read_idle_card(self) -> IdleCard | None:
        if self._card is None:
            return None
        return self._card.idle(with_utilisation=time.monotonic() - self._last_busy > _UTILISATION_PERIOD_S)


def _ask_a_native_worker(request: Request[T]) -> T:
    environment = Environment(None, device="", scratch="", token="")
    command = python_module("harness.worker")
    worker = Responder(functools.partial(Process, "worker", command, environment.variables({}), environment.secrets))
    try:
        return worker.ask(request, time.monotonic() + _CHECK_TIMEOUT_S)
    finally:
        worker.stop()
