"""The delay line between two TCP sockets on loopback. It needs no privilege."""

import functools
import socket
from contextlib import suppress

from harness.agent.linux import run_in_child
from harness.agent.network import delay_line
from harness.agent.network.messages import Route, Traffic
from harness.agent.network.paths import LOOPBACK, NetworkPath
from harness.plan.model import Link

_CHUNK_BYTES = 120 << 10
_CONNECT_TIMEOUT_S = 10


class RelayPath(NetworkPath):
    def __init__(
        self,
        core: int | None,
        server: tuple[str, int] | None,
        entrances: list[socket.socket] | None = None,
        only_from: str | None = None,
    ) -> None:
        self._shared = shared = delay_line.Shared.create()
        self._entrances = products, probes = entrances or [self.listen(), self.listen()]
        listeners = {
            products.fileno(): lambda: _join(products, server or (LOOPBACK, shared.ports[0]), only_from),
            probes.fileno(): lambda: _join(probes, (LOOPBACK, shared.ports[1]), only_from),
        }
        run_in_child(lambda: delay_line.run([], listeners, shared, core))

    def shape(self, link: Link) -> None:
        self._shared.shape(link)

    def traffic(self) -> Traffic:
        return Traffic(*self._shared.carried)

    def route_to(self, port: int, for_probe: bool = False) -> Route:
        self._shared.ports[for_probe] = port
        return Route(LOOPBACK, port, *self._entrances[for_probe].getsockname())


def _join(entrance: socket.socket, server: tuple[str, int], only_from: str | None) -> list[delay_line.Lane]:
    worker, (caller, _) = entrance.accept()
    try:
        if only_from not in (None, caller):
            raise PermissionError
        ends = (worker, socket.create_connection(server, _CONNECT_TIMEOUT_S))
    except OSError:
        worker.close()
        return []
    for end in ends:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end.setblocking(False)
    # The lanes hold the sockets, which close when both have ended.
    return [
        delay_line.Lane(source.fileno(), sink.fileno(), direction, _CHUNK_BYTES, functools.partial(_end, source, sink))
        for direction, (source, sink) in enumerate((ends, ends[::-1]))
    ]


def _end(source: socket.socket, sink: socket.socket) -> None:
    for end, half in ((sink, socket.SHUT_WR), (source, socket.SHUT_RD)):
        with suppress(OSError):
            end.shutdown(half)
