"""Admits a client and serves its session."""

import hmac
import socket

import torch

from harness.builtin import internals, values, wire
from harness.builtin.executor import Executor
from harness.builtin.staging import Staging

_HELLO_TIMEOUT_S = 10


def torch_release() -> str:
    """Operators and their kernels change between releases, so both sides need the same one."""
    return ".".join(torch.__version__.split(".")[:2])


def serve_client(connection: socket.socket, device: str, token: str) -> None:
    if _admit(connection, token):
        _run_session(wire.Wire(connection, list[wire.Message]), torch.device(device))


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
    staging = Staging(device)

    def receive(layout: wire.Layout) -> torch.Tensor:
        tensor = values.allocate(layout, staging.get_bytes)
        client.receive_into(values.memory_of(tensor))
        return tensor

    executor = Executor(
        device, receive, lambda tensor, layout: values.allocate(layout, staging.get_bytes).copy_(tensor)
    )
    with internals.KernelsOnly():
        while True:
            if answer := executor.execute(client.receive()):
                client.send(answer[0], [values.memory_of(tensor) for tensor in answer[1]])
                del answer  # Frees its staging memory.
