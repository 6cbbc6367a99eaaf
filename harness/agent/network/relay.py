"""The delay line between two TCP sockets on loopback. It needs no privilege."""

import functools
import socket
from contextlib import suppress

from harness.agent.network import delay_line
from harness.agent.network.forking import run_in_child
from harness.agent.network.messages import Route, Traffic
from harness.agent.network.paths import LOOPBACK, Path
from harness.plan.model import Link

_CHUNK_BYTES = 120 << 10
_CONNECT_TIMEOUT_S = 10


class RelayPath(Path):
    def __init__(self, core: int | None, server: tuple[str, int] | None) -> None:
        self._shared = delay_line.Shared.create()
        self._entrance, self._probe_entrance = self.listen(), self.listen()
        listeners = {
            self._entrance.fileno(): lambda: _join(self._entrance, server or (LOOPBACK, self._shared.ports[0])),
            self._probe_entrance.fileno(): lambda: _join(self._probe_entrance, (LOOPBACK, self._shared.ports[1])),
        }
        run_in_child(lambda: delay_line.run([], listeners, self._shared, core))

    def shape(self, link: Link) -> None:
        self._shared.shape(link)

    def traffic(self) -> Traffic:
        return Traffic(*self._shared.carried)

    def route_to(self, port: int, for_probe: bool = False) -> Route:
        self._shared.ports[for_probe] = port
        entrance = self._probe_entrance if for_probe else self._entrance
        return Route(LOOPBACK, port, LOOPBACK, entrance.getsockname()[1])


def _join(entrance: socket.socket, server: tuple[str, int]) -> list[delay_line.Lane]:
    worker, _ = entrance.accept()
    try:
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
