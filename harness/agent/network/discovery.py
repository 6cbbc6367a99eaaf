"""Finds addresses that only a connection shows: how two hosts see each other, and where a product's server is."""

import hmac
import os
import socket
import threading
from contextlib import suppress

import psutil

from harness.errors import HarnessError
from harness.plan.model import Network
from harness.rpc.child import FaultError, fault_with
from harness.rpc.requests import HostAddresses, Listener

_TIMEOUT_S, _OPEN_S = 5, 30


def listen_once(password: str) -> Listener:
    """The one socket that listens on every address. It closes with that connection, and tells nobody else anything."""
    listener = socket.create_server(("", 0))
    listener.settimeout(_OPEN_S)
    ssh = os.environ.get("SSH_CONNECTION", "").split()
    found = Listener(listener.getsockname()[1], ssh[2] if len(ssh) == 4 else None)
    threading.Thread(target=_answer, args=(listener, password.encode()), daemon=True).start()
    return found


def connect_once(addresses: list[str], port: int, password: str) -> HostAddresses:
    problems = []
    for address in addresses:
        try:
            with socket.socket() as connection:
                connection.settimeout(_TIMEOUT_S)
                connection.connect((address, port))
                connection.sendall(password.encode())
                bind_host, peer = connection.recv(64).decode().split()
                return HostAddresses(connection.getpeername()[0], bind_host, peer)
        except (OSError, ValueError) as error:
            problems.append(f"{address}, port {port}: {error}")
    raise HarnessError("; ".join(problems))


def network_to(port: int) -> Network | None:
    for connection in psutil.net_connections("tcp"):
        if connection.status == psutil.CONN_ESTABLISHED and connection.raddr and connection.raddr.port == port:
            own, server = (end.ip.removeprefix("::ffff:") for end in (connection.laddr, connection.raddr) if end)
            if ":" in server:
                raise FaultError(fault_with(f"its server is at {server}, and only IPv4 can be delayed", "unsupported"))
            interfaces = psutil.net_if_addrs().items()
            name = next(name for name, held in interfaces if (socket.AF_INET, own) in [each[:2] for each in held])
            return Network("netem", name, (server, port))
    return None


def _answer(listener: socket.socket, password: bytes) -> None:
    with listener, suppress(TimeoutError):
        while True:
            connection, (peer, _) = listener.accept()
            with connection, suppress(OSError):
                connection.settimeout(1)
                if hmac.compare_digest(connection.recv(len(password)), password):
                    connection.sendall(f"{connection.getsockname()[0]} {peer}".encode())
                    return
