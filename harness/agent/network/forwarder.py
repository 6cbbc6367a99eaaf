"""The way in to a server for workers on another host.

Few servers ask who is calling, so each stays on loopback. The forwarder listens on one address, and admits one.
"""

import socket

from msgspec.structs import replace

from harness.agent.network.messages import Route
from harness.agent.network.namespaces import Namespace
from harness.agent.network.probe import start_echo
from harness.agent.network.relay import RelayPath
from harness.rpc.requests import Forwarder, HostAddresses


class ForwarderPath(RelayPath):
    def __init__(self, addresses: HostAddresses, private: bool, core: int | None) -> None:
        entrances = [socket.create_server((addresses.bind_host, 0)) for _ in range(2)]
        # The entrances stay in the host's namespace, and what they lead to is in the new one.
        self._namespaces = Namespace().files() if private else []
        super().__init__(core, None, entrances, addresses.peer)
        start_echo(self)
        port, echo_port = (entrance.getsockname()[1] for entrance in entrances)
        self.forwarder = Forwarder(addresses.connect_host, port, echo_port)

    def route_to(self, port: int, for_probe: bool = False) -> Route:
        return replace(super().route_to(port, for_probe), server_namespaces=self._namespaces)
