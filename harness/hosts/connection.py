"""A controller's end of the stream to an agent, whatever carries it."""

from collections.abc import Sequence
from typing import IO, TypeVar

from harness.channel import Channel
from harness.errors import HarnessError
from harness.protocol import Request, Response, answer_to
from harness.results.records import Fault

T = TypeVar("T")


class AgentConnection:
    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._channel = Channel(reader, writer, list[Response])

    def ask_all(self, requests: Sequence[Request[T]]) -> list[T | Fault]:
        try:
            self._channel.send(requests)
            responses: list[Response] = self._channel.receive()
        except (EOFError, ConnectionError) as error:
            raise HarnessError("the harness's agent process has gone; run again with --resume") from error
        return [answer_to(request, response) for request, response in zip(requests, responses, strict=True)]
