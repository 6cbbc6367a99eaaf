"""Asks an agent what its machine can do."""

from harness import protocol
from harness.plan.model import Layer, Network, Workload
from harness.protocol import Agent, Request, ask, require
from harness.results.records import Fault


class AgentCapabilities:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.machine = require(agent, protocol.Survey())

    def has_gpu(self) -> bool:
        return self.machine.has_gpu

    def device_problem(self, device: str) -> str | None:
        """Also notes the card in `machine`."""
        card = ask(self._agent, protocol.CheckDevice(device))
        if isinstance(card, Fault):
            return card.cause
        self.machine.card = card
        return None

    def network_problem(self, network: Network) -> str | None:
        return self._problem(protocol.CheckNetwork(network))

    def install_problem(self, layer: Layer, with_libraries: bool = False) -> str | None:
        return self._problem(protocol.CheckInstall(layer, with_libraries))

    def workload_problem(self, workload: Workload) -> str | None:
        return self._problem(protocol.CheckWorkload(workload))

    def _problem(self, check: Request[None]) -> str | None:
        fault = ask(self._agent, check)
        return fault.cause if fault else None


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
