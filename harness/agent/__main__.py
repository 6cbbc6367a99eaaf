"""Reads batches of requests from standard input. When that ends, it undoes everything and exits.

On another host its argument is a number of seconds: input that is silent for so long has ended too.
"""

import io
import os
import select
import sys
from contextlib import suppress
from threading import Thread
from typing import Any

from harness.agent import linux
from harness.agent.keeper import end_descendants
from harness.agent.process import stop_all
from harness.agent.service import Service
from harness.rpc.channel import GREETING, Channel
from harness.rpc.requests import Batch


class _Input(io.RawIOBase):
    def __init__(self, silence_s: float | None) -> None:
        self._silence_s = silence_s

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return os.readv(0, [buffer]) if select.select([0], [], [], self._silence_s)[0] else 0


def _answer(service: Service, batch: Batch, channel: Channel) -> None:
    with suppress(ConnectionError):
        channel.send(service.respond_to(batch))


def main() -> None:
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    silence_s = float(sys.argv[1]) if sys.argv[1:] else None
    channel = Channel(io.BufferedReader(_Input(silence_s)), os.fdopen(os.dup(1), "wb"), Batch)
    if silence_s:
        os.write(1, b"\n" + GREETING)
        channel.keep_alive(silence_s)
    os.dup2(2, 1)
    service = Service()
    try:
        # This thread only reads, so that it sees the end of the input even while a worker hangs.
        while True:
            Thread(target=_answer, args=(service, channel.receive(), channel), daemon=True).start()
    except (EOFError, ConnectionError):
        stop_all()
        end_descendants()
        os._exit(0)


if __name__ == "__main__":
    main()
