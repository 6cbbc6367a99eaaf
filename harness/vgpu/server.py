"""Serves the built-in remote GPU over TCP."""

import argparse
import hmac
import os
import socket
import socketserver
from contextlib import suppress
from typing import Any

import torch

from harness.vgpu import wire
from harness.vgpu.executor import Executor

_HELLO_TIMEOUT_S = 10


def torch_release() -> str:
    """Operators and their kernels change between releases, so both sides need the same one."""
    return ".".join(torch.__version__.split(".")[:2])


class _Server(socketserver.ForkingTCPServer):
    """A process for each session, since generators and kernel switches are process-wide."""

    allow_reuse_address = True
    block_on_close = False
    request_queue_size = 64

    def __init__(self, address: tuple[str, int], device: torch.device, token: str) -> None:
        super().__init__(address, socketserver.BaseRequestHandler)
        self._device = device
        self._token = token

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.socket.close()
        # A connection that only checks the port, and one that ends, are no errors.
        with suppress(wire.HungUpError, ConnectionResetError):
            if _admit(request, self._token):
                _run_session(wire.Wire(request, list[wire.Message]), self._device)


def _admit(connection: socket.socket, token: str) -> bool:
    connection.settimeout(_HELLO_TIMEOUT_S)
    greeting = wire.Wire(connection, wire.Hello)
    hello = greeting.receive(wire.MAX_HELLO_BYTES)
    refusal = None
    if not hmac.compare_digest(hello.token.encode(), token.encode()):
        refusal = "the token is wrong"
    elif hello.torch_version != torch_release():
        refusal = f"it has torch {torch_release()} and the client has {hello.torch_version}"
    greeting.send(wire.Reply(failure=wire.Failure("ConnectionError", refusal) if refusal else None))
    connection.settimeout(None)
    return refusal is None


def _run_session(client: wire.Wire[list[wire.Message]], device: torch.device) -> None:
    if device.type == "cuda":
        torch.zeros(1, device=device)  # Starts the context while the client is still importing.
        torch.cuda.set_device(device.index or 0)
    executor = Executor(device)
    while True:
        if answer := executor.execute(client.receive(), client.receive_into):
            client.send(*answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Clients must present HARNESS_VGPU_TOKEN.")
    parser.add_argument("--device", required=True)
    parser.add_argument("--bind", default="127.0.0.1")
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    token = os.environ.get("HARNESS_VGPU_TOKEN")
    if not token:
        parser.error("set HARNESS_VGPU_TOKEN to a secret that clients will present")
    try:
        server = _Server((arguments.bind, arguments.port), torch.device(arguments.device), token)
    except (OSError, OverflowError) as error:
        parser.exit(
            2, f"cannot listen on {arguments.bind}:{arguments.port} ({error}); choose another --bind or --port\n"
        )
    with server:
        print("Serving {} on {}:{}".format(arguments.device, *server.server_address), flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
