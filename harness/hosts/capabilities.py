"""Asks an agent what its machine can do."""

from harness import protocol
from harness.plan.model import Layer, Shaper
from harness.protocol import Agent, ask, require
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

    def shaper_problem(self, shaper: Shaper) -> str | None:
        fault = ask(self._agent, protocol.CheckShaper(shaper))
        return fault.cause if fault else None

    def install_problem(self, layer: Layer) -> str | None:
        fault = ask(self._agent, protocol.CheckInstall(layer))
        return fault.cause if fault else None
