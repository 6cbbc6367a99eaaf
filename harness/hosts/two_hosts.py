"""Two agents as one. A scenario with a link has its worker on one and its server on the other, beside native."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from harness.hosts.connection import AgentConnection
from harness.hosts.routing import in_stretches
from harness.plan.model import Layer, Network
from harness.results.records import Evidence, Fault, Turn
from harness.rpc import requests as rpc
from harness.rpc.requests import HostAddresses, Request, ask, require


class TwoHosts:
    def __init__(self, client: AgentConnection, server: AgentConnection, addresses: HostAddresses) -> None:
        self._client, self._server = client, server
        client.fail_with(server)
        self._addresses = addresses
        # The scenarios that span both hosts.
        self._split: set[str] = set()

    def ask_all[T](self, requests: Sequence[Request[T]], in_order: bool = False) -> list[T | Fault]:
        if in_order:
            return in_stretches(requests, self._is_for_client, self._ask_stretch)
        if all(isinstance(each, rpc.ToWorker | rpc.StartServer | rpc.WatchCard) for each in requests):
            return self._ask_together(requests)
        return [self._ask(request) for request in requests]

    def _ask_stretch(self, stretch: list[Any]) -> list[Any]:
        if not self._is_for_client(stretch[0]):
            return self._server.ask_all(stretch, in_order=True)
        answers = self._client.ask_all(stretch, in_order=True)
        last = {request.scenario: index for index, request in enumerate(stretch[: len(answers)])}
        for scenario, index in last.items():
            answers[index] = self._with_server(scenario, answers[index])
        return answers

    def _ask(self, request: Request[Any]) -> Any:
        client, server = self._client, self._server
        match request:
            case rpc.Prepare(plan):
                self._split = {scenario.name for scenario in plan.scenarios if scenario.link}
                workers = [replace(each, layer=each.layer and _workers_part(each.layer)) for each in plan.scenarios]
                require(client, replace(request, plan=replace(plan, scenarios=tuple(workers)), card=None))
            case rpc.BeginRound():
                require(client, request)
            case rpc.CheckInstall(layer):
                return self._check_install(request, layer)
            case rpc.CheckWorkload():
                return self._check_workload(request)
            case rpc.CheckNetwork():
                return ask(client, request)
            case rpc.OpenLink(name) if name in self._split:
                found = ask(server, rpc.OpenForwarder(name, self._addresses))
                return found if isinstance(found, Fault) else ask(client, replace(request, forwarder=found))
            case rpc.ProbeLink(name) if name in self._split:
                return ask(client, request)
            case rpc.ReadLog(name) if name in self._split:
                return require(server, request) + require(client, request)
            case rpc.Stop(name) if name in self._split:
                ask(client, request)
        return ask(server, request)

    def _is_for_client(self, request: Request[Any]) -> bool:
        return isinstance(request, rpc.ToWorker) and request.scenario in self._split

    def _check_workload(self, request: rpc.CheckWorkload) -> str | Fault | None:
        revisions = {"server": ask(self._server, request), "client": ask(self._client, request)}
        for role, answer in revisions.items():
            if isinstance(answer, Fault):
                return _at(role, answer)
        if revisions["server"] != revisions["client"]:
            return Fault("failed", "the two hosts have different revisions of it; give both the same files")
        return revisions["server"]

    def _check_install(self, request: rpc.CheckInstall, layer: Layer) -> Fault | None:
        parts = {"server": layer}
        if layer.mode_name == "remote":
            parts = {"server": _servers_part(layer), "client": _workers_part(layer)}
        for role, part in parts.items():
            if fault := ask(self._server if role == "server" else self._client, replace(request, layer=part)):
                return _at(role, fault)
        if layer.mode.binds_all and (fault := ask(self._server, rpc.CheckNetwork(Network("relay"), private=True))):
            fault.cause = f"its server listens everywhere, so it needs a private namespace, and there is {fault.cause}"
            return _at("server", fault)
        return None

    def _ask_together(self, requests: Sequence[Any]) -> list[Any]:
        """Both hosts work at the same time."""
        here, there = ([each for each in requests if self._is_for_client(each) is own] for own in (True, False))
        waits = [self._client.send(here) if here else list, self._server.send(there) if there else list]
        clients, servers = (iter(wait()) for wait in waits)
        return [
            self._with_server(each.scenario, next(clients)) if self._is_for_client(each) else next(servers)
            for each in requests
        ]

    def _with_server(self, scenario: str, answer: Any) -> Any:
        """Adds what only the server's host knows. Its fault is the cause of the worker's."""
        state = ask(self._server, rpc.CheckServer(scenario, worker_failed=isinstance(answer, Fault)))
        if isinstance(state, Fault):
            return state
        printed, throttle_reasons = state
        if isinstance(answer, Turn):
            answer.throttle_reasons = throttle_reasons
        elif isinstance(answer, Evidence):
            answer.printed = sorted({*answer.printed, *printed})
        return answer


def _workers_part(layer: Layer) -> Layer:
    return replace(layer, mode=layer.mode.without_server())


def _servers_part(layer: Layer) -> Layer:
    return replace(layer, mode=replace(layer.mode, prefix=(), imports=()))


def _at(role: str, fault: Fault | None) -> Fault | None:
    return fault and replace(fault, cause=f"on the {role} host, {fault.cause}")
