"""A controller's end of the stream to an agent, whatever carries it."""

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, cast

import msgspec

from harness.errors import HarnessError
from harness.results.records import Fault
from harness.rpc.channel import Channel
from harness.rpc.requests import Batch, Request, Response, answer_to

ANSWERS = list[Response]


class LostAgentError(HarnessError):
    """The stream has ended or fallen silent, and the agent ends its processes by itself."""


class AgentConnection:
    def __init__(self, channel: Channel, on_loss: Callable[[Exception], str]) -> None:
        """`on_loss` gives the message."""
        self._channel = channel
        self._on_loss = on_loss
        self._inbox: queue.SimpleQueue[list[Response] | LostAgentError] = queue.SimpleQueue()
        self._inboxes_to_alarm = [self._inbox]
        # Reading goes on between requests, so that a silent host is noticed while another one is at work.
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def ask_all[T](self, requests: Sequence[Request[T]], in_order: bool = False) -> list[T | Fault]:
        return self.send(requests, in_order)()

    def send[T](self, requests: Sequence[Request[T]], in_order: bool = False) -> Callable[[], list[T | Fault]]:
        """Gives the function that waits for the answers."""
        with suppress(OSError):  # The reader says why.
            self._channel.send(Batch(cast(Any, requests), in_order))
        return lambda: [answer_to(*pair) for pair in zip(requests, self._receive(), strict=not in_order)]

    def fail_with(self, other: "AgentConnection") -> None:
        """For an agent whose workers would hang without the other's servers."""
        other._inboxes_to_alarm.append(self._inbox)

    def wait_for_end(self, seconds: float | None = None) -> None:
        self._reader.join(seconds)

    def _receive(self) -> list[Response]:
        responses = self._inbox.get()
        if isinstance(responses, LostAgentError):
            self._inbox.put(responses)
            raise responses
        return responses

    def _read(self) -> None:
        try:
            while True:
                self._inbox.put(self._channel.receive())
        except (EOFError, OSError, msgspec.DecodeError) as error:
            lost = LostAgentError(self._on_loss(error))
            for inbox in self._inboxes_to_alarm:
                inbox.put(lost)
