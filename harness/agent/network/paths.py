"""The way from a worker to its server. The shapers build on these."""

import socket
from contextlib import AbstractContextManager, nullcontext

import psutil
from pyroute2 import IPRoute

from harness.agent.network.messages import Route, Traffic
from harness.agent.network.namespaces import Namespace
from harness.plan.model import Link

LOOPBACK = "127.0.0.1"
INTERFACE = "vgpu0"
# What cloud networks use inside a region.
MTU = 9000

_WORKER_HOST, _SERVER_HOST = "10.213.0.1", "10.213.0.2"


class NetworkPath:
    """Plain loopback on the host. The owning process stays on the worker's side."""

    server_host = LOOPBACK

    def shape(self, link: Link) -> None:
        raise ValueError("loopback is never shaped")

    def rest(self) -> None:
        """Nothing uses the path until it is shaped again."""

    def traffic(self) -> Traffic | None:
        return None

    def dropped_packets(self) -> int:
        return 0

    def listen(self) -> socket.socket:
        with self._server_side():
            return socket.create_server((self.server_host, 0))

    def new_route(self) -> Route:
        with self.listen() as free:
            return self.route_to(free.getsockname()[1])

    def route_to(self, port: int, for_probe: bool = False) -> Route:
        return Route(self.server_host, port, self.server_host, port)

    def _server_side(self) -> AbstractContextManager[None]:
        return nullcontext()


class PrivatePath(NetworkPath):
    """Loopback in a namespace that holds the server and the worker alone."""

    _counted_interface = "lo"

    def __init__(self) -> None:
        self._server = self._worker = Namespace()

    def traffic(self) -> Traffic | None:
        counters = psutil.net_io_counters(pernic=True)[self._counted_interface]
        return Traffic(counters.bytes_sent, counters.bytes_recv)

    def route_to(self, port: int, for_probe: bool = False) -> Route:
        return Route(self.server_host, port, self.server_host, port, self._worker.files(), self._server.files())

    def _server_side(self) -> AbstractContextManager[None]:
        return self._server.entered()


class JoinedPath(PrivatePath):
    """Two namespaces. A shaper gives each an INTERFACE, then calls `_bring_up`."""

    server_host = _SERVER_HOST
    _counted_interface = INTERFACE

    def __init__(self) -> None:
        super().__init__()
        self._worker = Namespace()
        self._ends = (self._worker, self._server)

    def _bring_up(self) -> None:
        for namespace, address in zip(self._ends, (_WORKER_HOST, _SERVER_HOST), strict=True):
            with namespace.entered(), IPRoute() as routing:
                index = socket.if_nametoindex(INTERFACE)
                routing.addr("add", index=index, address=address, prefixlen=30)
                routing.link("set", index=index, mtu=MTU, txqlen=10_000, state="up")
