"""The two ways from a client to an executor: over TCP, or inside the same process."""

import socket
from collections.abc import Iterator
from typing import Protocol

import torch

from harness.builtin import wire
from harness.builtin.admission import torch_release
from harness.builtin.executor import Executor
from harness.worker.switches import apply_settings, read_settings


class Transport(Protocol):
    def send(self, content: list[wire.Message], tensors: list[memoryview], /) -> None: ...

    def receive(self) -> wire.Reply: ...

    def receive_into(self, buffer: memoryview) -> None: ...


def connect(address: str, token: str) -> Transport:
    host, _, port = address.rpartition(":")
    server = wire.Wire(socket.create_connection((host, int(port))), wire.Reply)
    server.send(wire.Hello(token, torch_release()))
    if refusal := server.receive().failure:
        server.close()
        raise ConnectionError(f"the server at {address} refused this client: {refusal.message}")
    return server


class InProcess:
    def __init__(self, device: torch.device) -> None:
        self._executor = Executor(device)
        self._reply = wire.Reply()
        self._tensors: Iterator[memoryview] = iter(())

    def send(self, content: list[wire.Message], tensors: list[memoryview]) -> None:
        self._tensors = iter(tensors)
        # The process has one set of switches, and the client may have changed them since it queued these calls.
        clients = read_settings()
        apply_settings(self._executor.settings)
        try:
            answer = self._executor.execute(content, self.receive_into)
        finally:
            apply_settings(clients)
        if answer:
            self._reply, self._tensors = answer[0], iter(answer[1])

    def receive(self) -> wire.Reply:
        return self._reply

    def receive_into(self, buffer: memoryview) -> None:
        buffer[:] = next(self._tensors)
