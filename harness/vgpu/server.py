"""Serves the built-in remote GPU over TCP, to one client at a time."""

import argparse
import hmac
import os
import socket
import sys
import threading

import torch

from harness.vgpu import wire
from harness.vgpu.executor import Executor

_HELLO_TIMEOUT_S = 10


def torch_release() -> str:
    """Operators and their kernels change between releases, so both sides need the same one."""
    return ".".join(torch.__version__.split(".")[:2])


def serve(listener: socket.socket, device: torch.device, token: str) -> None:
    # Generators and kernel switches are process-wide, so sessions cannot overlap.
    session = threading.Lock()
    while True:
        connection, _ = listener.accept()
        threading.Thread(target=_attend, args=(connection, device, token, session), daemon=True).start()


def _attend(connection: socket.socket, device: torch.device, token: str, session: threading.Lock) -> None:
    with connection:
        try:
            if _admit(connection, token):
                with session:
                    _run_session(wire.Wire(connection, list[wire.Message]), device)
        except Exception as error:
            print(f"session ended: {error!r}", file=sys.stderr)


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
        torch.cuda.set_device(device)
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
    # Start the device before listening: an open port means ready.
    device = torch.zeros(1, device=arguments.device).device
    serve(socket.create_server((arguments.bind, arguments.port)), device, token)


if __name__ == "__main__":
    main()
