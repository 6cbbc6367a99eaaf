"""One connection from the workers' host to the server's, which shows how each sees the other, through NAT too."""

import hmac
import os
import socket
import threading
from contextlib import suppress

from harness.errors import HarnessError
from harness.protocol import Crossing, Door

_TIMEOUT_S, _OPEN_S = 5, 30


def expect_knock(password: str) -> Door:
    """The one socket that listens on every address. It closes with the knock, and tells nobody else anything."""
    listener = socket.create_server(("", 0))
    listener.settimeout(_OPEN_S)
    ssh = os.environ.get("SSH_CONNECTION", "").split()
    door = Door(listener.getsockname()[1], ssh[2] if len(ssh) == 4 else None)
    threading.Thread(target=_answer, args=(listener, password.encode()), daemon=True).start()
    return door


def knock(addresses: list[str], port: int, password: str) -> Crossing:
    problems = []
    for address in addresses:
        try:
            with socket.socket() as connection:
                connection.settimeout(_TIMEOUT_S)
                connection.connect((address, port))
                connection.sendall(password.encode())
                bind_host, peer = connection.recv(64).decode().split()
                return Crossing(connection.getpeername()[0], bind_host, peer)
        except (OSError, ValueError) as error:
            problems.append(f"{address}, port {port}: {error}")
    raise HarnessError("; ".join(problems))


def _answer(listener: socket.socket, password: bytes) -> None:
    with listener, suppress(TimeoutError):
        while True:
            connection, (peer, _) = listener.accept()
            with connection, suppress(OSError):
                connection.settimeout(1)
                if hmac.compare_digest(connection.recv(len(password)), password):
                    connection.sendall(f"{connection.getsockname()[0]} {peer}".encode())
                    return
