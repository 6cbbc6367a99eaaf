"""The agent in one pod, which may have been given another card than the last, and a layer by the cluster."""

from typing import Any

from msgspec.structs import replace

from harness.hosts.capabilities import AgentCapabilities
from harness.plan.model import Network, Scenario
from harness.results.records import Card, Fault, Startup, WorkerId
from harness.rpc import requests as rpc
from harness.rpc.requests import Agent, ask, require

_NO_EFFECT = "so the pod's settings had no effect; check that the product is installed in the cluster"


class PodAgent:
    def __init__(self, agent: Agent, scenario: Scenario) -> None:
        self._agent, self._scenario, self._pod = agent, scenario, scenario.mode.pod
        # For workers that cannot name it: a command's, and those on a product's own torch device.
        self._card: Card | None = None

    def ask_all(self, requests: list[Any], in_order: bool = False) -> list[Any]:
        match requests:
            case [rpc.Prepare() as request]:
                return [self._prepare(request)]
            case [rpc.StartWorker() as request]:
                return [self._start_worker(request)]
            case [rpc.OpenLink() as request] if self._pod and self._pod.port:
                found = self._find_server(self._pod.port)
                return [found if isinstance(found, Fault) else ask(self._agent, replace(request, network=found))]
            case _:
                return self._agent.ask_all(requests, in_order)

    def _prepare(self, request: rpc.Prepare) -> bool | Fault:
        # An injected layer answers for NVML too, over the link that is being measured.
        card = None if self._pod and self._pod.injected else request.card
        found = ask(self._agent, replace(request, card=card))
        if card and found is False:
            if isinstance(own := ask(self._agent, rpc.CheckDevice(request.plan.device)), Fault):
                return own
            card, found = own, ask(self._agent, replace(request, card=own))
        network = request.plan.network
        self._card = None if self._scenario.link and network and network.server else card
        return found

    def _start_worker(self, request: rpc.StartWorker) -> Startup | Fault:
        startup = ask(self._agent, request)
        if isinstance(startup, Startup):
            return replace(startup, card=startup.card or self._card)
        # Such a pod has no card but through the layer, which is preloaded in all its processes, the agent too.
        wanted = self._scenario.proof.libraries if self._pod and self._pod.injected else ()
        for library in sorted({*wanted} - {*require(self._agent, rpc.FindLibraries(wanted))}):
            cause = f"the worker did not start ({startup.cause}) and {library} is not loaded"
            return Fault("bypassed", f"{cause}, {_NO_EFFECT}")
        return startup

    def _find_server(self, port: int) -> Network | Fault:
        """The product picks its server's address, and only the connection of a worker that uses the device shows it."""
        name = self._scenario.name
        startup = self._start_worker(rpc.StartWorker(WorkerId(name), "harness.worker", ()))
        found = startup if isinstance(startup, Fault) else ask(self._agent, rpc.FindConnection(port))
        ask(self._agent, rpc.Stop(name))
        return found or Fault("bypassed", f"the worker made no connection to port {port}, {_NO_EFFECT}")


class PodCapabilities(AgentCapabilities):
    """A pod asks for a GPU unless the device is `cpu`. One that was given none must fail, and not time the CPU."""

    def has_gpu(self) -> bool:
        return True

    def device_problem(self, device: str) -> str | None:
        if device == "cpu" or self.machine.has_gpu:
            return super().device_problem(device)
        return (
            "its pod has no NVIDIA driver; check `gpu` and `runtime_class` under [kubernetes] in harness.toml, "
            "or pass --device cpu if the cluster has no GPU"
        )
