"""Asks an agent what its machine can do."""

from harness.plan.model import Layer, Network, Workload
from harness.results.records import Fault
from harness.rpc import requests as rpc
from harness.rpc.requests import Agent, Request, ask, require


class AgentCapabilities:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.machine = require(agent, rpc.Survey())
        self.revisions: dict[str, str] = {}

    def has_gpu(self) -> bool:
        return self.machine.has_gpu

    def device_problem(self, device: str) -> str | None:
        """Also notes the card in `machine`."""
        card = ask(self._agent, rpc.CheckDevice(device))
        if isinstance(card, Fault):
            return card.cause
        self.machine.card = card
        return None

    def network_problem(self, network: Network) -> str | None:
        return self._problem(rpc.CheckNetwork(network))

    def install_problem(self, layer: Layer, with_libraries: bool = False) -> str | None:
        return self._problem(rpc.CheckInstall(layer, with_libraries))

    def workload_problem(self, workload: Workload) -> str | None:
        """Also notes its revision."""
        revision = ask(self._agent, rpc.CheckWorkload(workload))
        if isinstance(revision, Fault):
            return revision.cause
        self.revisions |= {workload.name: revision} if revision else {}
        return None

    def _problem(self, check: Request[None]) -> str | None:
        fault = ask(self._agent, check)
        return fault.cause if fault else None
