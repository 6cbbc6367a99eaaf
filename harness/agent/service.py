"""Answers a controller's requests."""

import functools
import secrets
import time
from contextlib import closing

from harness import protocol
from harness.agent import machine
from harness.agent.cores import assign_cores
from harness.agent.environment import Environment
from harness.agent.network import messages
from harness.agent.network.remote_control import LinkControl
from harness.agent.process import Process, Responder, python_module
from harness.agent.station import Site, Station
from harness.agent.telemetry import CardReader, check_nvml
from harness.protocol import Response
from harness.results.records import Card, IdleCard
from harness.serving import fault_from

_DEVICE_CHECK_TIMEOUT_S = 300
# NVML averages utilisation over up to a second.
_UTILISATION_PERIOD_S = 1.2


class Service:
    def __init__(self) -> None:
        self._stations: dict[str, Station] = {}
        self._card: CardReader | None = None
        self._last_busy = 0.0

    def respond(self, request: protocol.AgentRequest) -> Response:
        try:
            return Response(self._handle(request))
        except Exception as error:
            return Response(fault=fault_from(error))

    def _handle(self, request: protocol.AgentRequest) -> object:
        match request:
            case protocol.Survey():
                return machine.survey()
            case protocol.CheckDevice():
                return self._check_device(request)
            case protocol.CheckNvml():
                return check_nvml()
            case protocol.CheckShaper(shaper):
                with closing(LinkControl()) as link:
                    return link.ask(messages.Try(shaper))
            case protocol.CheckInstall(layer):
                machine.check_install(layer)
                return None
            case protocol.Prepare(plan, card_uuid):
                self._card = CardReader.find(card_uuid)
                site = Site(plan, assign_cores(), self._card, secrets.token_hex(16))
                self._stations = {scenario.name: Station(scenario, site) for scenario in plan.scenarios}
                return None
            case protocol.ReadIdleCard():
                return self._read_idle_card()
            case _:
                if isinstance(request, protocol.Unload):
                    self._last_busy = time.monotonic()
                return self._stations[request.scenario].handle(request)

    def _check_device(self, request: protocol.CheckDevice) -> Card | None:
        environment = Environment(None, request.device, scratch="", token="")
        command = python_module("harness.worker")
        worker = Responder(
            functools.partial(Process, "worker", command, environment.variables({}), environment.secrets)
        )
        try:
            return worker.ask(request, time.monotonic() + _DEVICE_CHECK_TIMEOUT_S)
        finally:
            worker.stop()

    def _read_idle_card(self) -> IdleCard | None:
        if self._card is None:
            return None
        return self._card.idle(with_utilisation=time.monotonic() - self._last_busy > _UTILISATION_PERIOD_S)
