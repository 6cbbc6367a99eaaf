"""Measures RTT and throughput with TCP, over the path that the product uses."""

import socket
import struct
import time
from contextlib import suppress

from harness.agent.linux import run_in_child
from harness.agent.network.paths import NetworkPath
from harness.errors import HarnessError
from harness.plan.model import Link

_SIZE = struct.Struct("!Q")
# The least and the most pings, and the seconds to go on for. The median of a jittered RTT needs more.
_STEADY_PINGS, _JITTERED_PINGS = (3, 101, 0.04), (7, 201, 0.12)
# A tenth of this, which is what an RTT may be off by, is more than a busy machine makes a ping wait.
_ONE_PING_S = 0.2
_MAX_TRANSFER_BYTES, _TRANSFER_S = 256 << 20, 0.12
_CHUNK_BYTES = 1 << 20
_HANDSHAKES, _HANDSHAKE_TIMEOUT_S = 15, 10


def start_echo(path: NetworkPath) -> tuple[str, int]:
    """For one Prober, at the server's end of the path. Gives its address from the worker's end."""
    with path.listen() as listener:
        run_in_child(lambda: _acknowledge(listener))
        route = path.route_to(listener.getsockname()[1], for_probe=True)
    return route.connect_host, route.connect_port


class Prober:
    def __init__(self, echo: tuple[str, int]) -> None:
        self._socket = socket.create_connection(echo)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def rtts(self, link: Link | None = None) -> list[float]:
        """`link` is what the path should be like."""
        has_jitter = link and (link.jitter_s or link.packet_loss)
        if link and link.rtt_s >= _ONE_PING_S and not has_jitter:
            return [self._exchange(0)]
        least, most, seconds = _JITTERED_PINGS if has_jitter else _STEADY_PINGS
        deadline = time.monotonic() + seconds
        samples: list[float] = []
        while len(samples) < least or (len(samples) < most and time.monotonic() < deadline):
            samples.append(self._exchange(0))
        return samples

    def bits_per_s(self, rtt_s: float) -> float:
        """Transfers grow until one is long beside the RTT. Each is acknowledged, so none lingers in a queue."""
        size = 64 << 10
        while (elapsed := self._exchange(size)) < _TRANSFER_S + 4 * rtt_s and size < _MAX_TRANSFER_BYTES:
            size *= 2
        return 8 * size / max(elapsed - rtt_s, elapsed / 2)

    def _exchange(self, size: int) -> float:
        chunk = memoryview(bytes(min(size, _CHUNK_BYTES)))
        began = time.perf_counter()
        self._socket.sendall(_SIZE.pack(size))
        for sent in range(0, size, _CHUNK_BYTES):
            self._socket.sendall(chunk[: size - sent])
        if not self._socket.recv(1):
            raise ConnectionError("the link's probe lost its connection")
        return time.perf_counter() - began


class HandshakeProber:
    """For a port where no echo can be put. TCP's handshake takes one round trip, and so does its refusal."""

    def __init__(self, address: tuple[str, int]) -> None:
        self._address = (socket.gethostbyname(address[0]), address[1])

    def rtts(self, link: Link | None = None) -> list[float]:
        return [self._handshake() for _ in range(_HANDSHAKES)]

    def bits_per_s(self, rtt_s: float) -> float | None:
        return None

    def _handshake(self) -> float:
        with socket.socket() as connection:
            connection.settimeout(_HANDSHAKE_TIMEOUT_S)
            began = time.perf_counter()
            with suppress(ConnectionRefusedError):
                connection.connect(self._address)
            return time.perf_counter() - began


def require_listening(server: tuple[str, int]) -> None:
    try:
        socket.create_connection(server, _HANDSHAKE_TIMEOUT_S).close()
    except OSError as error:
        raise HarnessError(f"cannot reach {server[0]}:{server[1]} ({error}); start it, or correct --server") from error


def _acknowledge(listener: socket.socket) -> None:
    connection, _ = listener.accept()
    listener.close()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    buffer = bytearray(_CHUNK_BYTES)
    while header := connection.recv(_SIZE.size, socket.MSG_WAITALL):
        (remaining,) = _SIZE.unpack(header)
        while remaining and (received := connection.recv_into(buffer, min(remaining, _CHUNK_BYTES))):
            remaining -= received
        connection.sendall(b".")
