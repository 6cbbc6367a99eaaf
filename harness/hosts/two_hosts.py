"""Two agents as one. A scenario with a link has its worker on one and its server on the other, beside native."""

from collections.abc import Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from harness import protocol
from harness.hosts.connection import AgentConnection
from harness.hosts.routing import in_stretches
from harness.plan.model import Layer, Network
from harness.protocol import Crossing, Request, ask, require
from harness.results.records import Evidence, Fault, Startup, Telemetry, Turn

T = TypeVar("T")

# The steps that load the card must begin before it is watched and end after, though they run on another host.
_WATCH_MARGIN_S = 0.25


class TwoHosts:
    def __init__(self, client: AgentConnection, server: AgentConnection, crossing: Crossing) -> None:
        self._client, self._server = client, server
        client.fail_with(server)
        self._crossing = crossing
        # The scenarios that span both hosts.
        self._split: set[str] = set()
        self._has_card = False

    def ask_all(self, requests: Sequence[Request[T]]) -> list[T | Fault]:
        if all(type(request) in (protocol.Load, protocol.Unload, protocol.GiveEvidence) for request in requests):
            return self._ask_workers(requests)
        if all(isinstance(request, protocol.Start) for request in requests):
            return self._start(requests)
        return [self._ask(request) for request in requests]

    def ask_in_order(self, requests: Sequence[Request[T]]) -> list[T | Fault]:
        """For workers' requests, such as turns."""

        def ask_stretch(stretch: list[Any]) -> list[Any]:
            if not self._is_split(stretch[0]):
                return self._server.ask_in_order(stretch)
            answers = self._client.ask_in_order(stretch)
            last = {request.scenario: index for index, request in enumerate(stretch[: len(answers)])}
            for scenario, index in last.items():
                answers[index] = self._with_server(scenario, answers[index])
            return answers

        return in_stretches(requests, self._is_split, ask_stretch)

    def _ask(self, request: Request[Any]) -> Any:
        client, server = self._client, self._server
        match request:
            case protocol.Prepare(plan, card):
                self._split = {scenario.name for scenario in plan.scenarios if scenario.link}
                self._has_card = card is not None
                workers = [replace(each, layer=each.layer and _workers_part(each.layer)) for each in plan.scenarios]
                own = replace(request, plan=replace(plan, scenarios=tuple(workers)), card=None)
                return ask(server, request) or ask(client, own)
            case protocol.CheckInstall(layer):
                return self._check_install(request, layer)
            case protocol.CheckWorkload():
                return _at("server", ask(server, request)) or _at("client", ask(client, request))
            case protocol.CheckNetwork():
                return ask(client, request)
            case _ if not self._is_split(request):
                return ask(server, request)
            case protocol.OpenLink(name):
                gate = ask(server, protocol.OpenGate(name, self._crossing))
                return gate if isinstance(gate, Fault) else ask(client, replace(request, gate=gate))
            case protocol.ProbeLink():
                return ask(client, request)
            case protocol.WatchCard(name):
                return self._watch_card(name) if self._has_card else None
            case protocol.ReadLog():
                return require(server, request) + require(client, request)
            case protocol.Stop():
                ask(client, request)
                return ask(server, request)
            case _:
                return self._ask_workers([request])[0]

    def _is_split(self, request: Request[Any]) -> bool:
        return getattr(request, "scenario", None) in self._split

    def _check_install(self, request: protocol.CheckInstall, layer: Layer) -> Fault | None:
        parts = {"server": layer}
        if layer.mode_name == "remote":
            parts = {"server": _servers_part(layer), "client": _workers_part(layer)}
        for role, part in parts.items():
            if fault := ask(self._server if role == "server" else self._client, replace(request, layer=part)):
                return _at(role, fault)
        if layer.mode.binds_all and (fault := ask(self._server, protocol.CheckNetwork(Network("relay"), private=True))):
            fault.cause = f"its server listens everywhere, so it needs a private namespace, and there is {fault.cause}"
            return _at("server", fault)
        return None

    def _start(self, requests: Sequence[Any]) -> list[Any]:
        split = [request.scenario for request in requests if self._is_split(request)]
        started = self._server.ask_all([protocol.StartServer(name) for name in split])
        servers = dict(zip(split, started, strict=True))
        answers: dict[str, Any] = {name: fault for name, fault in servers.items() if isinstance(fault, Fault)}
        ready = [request for request in requests if request.scenario not in answers]
        for request, startup in zip(ready, self._ask_workers(ready), strict=True):
            answers[request.scenario] = startup
            if isinstance(startup, Startup) and isinstance(server_s := servers.get(request.scenario), float):
                startup.server_s = server_s
        return [answers[request.scenario] for request in requests]

    def _ask_workers(self, requests: Sequence[Any]) -> list[Any]:
        """Both hosts work at the same time."""
        split = [request for request in requests if self._is_split(request)]
        whole = [request for request in requests if not self._is_split(request)]
        waits = [self._client.send(split) if split else list, self._server.send(whole) if whole else list]
        across, beside = (iter(wait()) for wait in waits)
        return [
            self._with_server(request.scenario, next(across)) if self._is_split(request) else next(beside)
            for request in requests
        ]

    def _with_server(self, scenario: str, answer: Any) -> Any:
        """Adds what only the server's host knows. Its fault is the cause of the worker's."""
        state = ask(self._server, protocol.CheckServer(scenario, worker_failed=isinstance(answer, Fault)))
        if isinstance(state, Fault):
            return state
        if isinstance(answer, Turn):
            answer.sm_clock_mhz, answer.throttle_reasons = state.sm_clock_mhz, state.throttle_reasons
        elif isinstance(answer, Evidence):
            answer.printed = sorted({*answer.printed, *state.printed})
        return answer

    def _watch_card(self, scenario: str) -> Telemetry | Fault | None:
        steps = self._client.send([protocol.TakeTurn(scenario, protocol.WATCH_S + 2 * _WATCH_MARGIN_S, is_check=True)])
        watched = ask(self._server, protocol.WatchServersCard(scenario, after_s=_WATCH_MARGIN_S))
        turn: Turn | Fault = self._with_server(scenario, steps()[0])
        if isinstance(turn, Fault):
            return turn
        return watched.during(turn) if isinstance(watched, protocol.CardWatch) else watched


def _workers_part(layer: Layer) -> Layer:
    return replace(layer, mode=layer.mode.without_server())


def _servers_part(layer: Layer) -> Layer:
    return replace(layer, mode=replace(layer.mode, prefix=(), imports=()))


def _at(role: str, fault: Fault | None) -> Fault | None:
    return fault and replace(fault, cause=f"on the {role} host, {fault.cause}")
