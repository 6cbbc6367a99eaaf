"""The two ways from a client to an executor: over TCP, or inside the same process."""

import socket
from collections.abc import Iterator
from typing import Protocol

import torch

from harness.builtin import internals, values, wire
from harness.builtin.admission import torch_release
from harness.builtin.executor import Executor
from harness.worker.switches import apply_settings, read_settings


class Transport(Protocol):
    """Its tensors are dense, and on the host."""

    def send(self, batch: list[wire.Message], tensors: list[torch.Tensor]) -> None: ...

    def receive(self) -> wire.Reply: ...

    def receive_into(self, tensor: torch.Tensor) -> None: ...


def connect(address: str, token: str) -> wire.Wire[wire.Reply]:
    host, _, port = address.rpartition(":")
    server = wire.Wire(socket.create_connection((host, int(port))), wire.Reply)
    server.send(wire.Hello(token, torch_release()))
    if refusal := server.receive().failure:
        server.close()
        raise ConnectionError(f"the server at {address} refused this client: {refusal.message}")
    return server


class OverTcp:
    def __init__(self, address: str, token: str) -> None:
        self._server = connect(address, token)

    def send(self, batch: list[wire.Message], tensors: list[torch.Tensor]) -> None:
        self._server.send(batch, [values.memory_of(tensor) for tensor in tensors] if tensors else ())

    def receive(self) -> wire.Reply:
        return self._server.receive()

    def receive_into(self, tensor: torch.Tensor) -> None:
        self._server.receive_into(values.memory_of(tensor))


class InProcess:
    def __init__(self, device: torch.device) -> None:
        self._executor = Executor(device, lambda layout: next(self._tensors), lambda tensor, layout: tensor)
        self._reply = wire.Reply()
        self._tensors: Iterator[torch.Tensor] = iter(())

    def send(self, batch: list[wire.Message], tensors: list[torch.Tensor]) -> None:
        self._tensors = iter(tensors)
        # The process has one set of switches, and the client may have changed them since it queued these calls.
        clients, executor = read_settings(), self._executor
        if clients != executor.settings:
            apply_settings(executor.settings)
        try:
            with internals.KernelsOnly():
                answer = executor.execute(batch)
        finally:
            if clients != executor.settings:
                apply_settings(clients)
        if answer:
            self._reply, self._tensors = answer[0], iter(answer[1])

    def receive(self) -> wire.Reply:
        return self._reply

    def receive_into(self, tensor: torch.Tensor) -> None:
        tensor.copy_(next(self._tensors))
