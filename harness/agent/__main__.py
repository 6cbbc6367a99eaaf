"""Reads batches of requests from standard input. When that ends, it undoes everything and exits."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Thread

from harness.agent import linux
from harness.agent.keeper import end_descendants
from harness.agent.process import stop_all
from harness.agent.service import Service
from harness.channel import Channel
from harness.protocol import AgentRequest


def _answer(service: Service, batch: list[AgentRequest], channel: Channel) -> None:
    with ThreadPoolExecutor(max(len(batch), 1)) as pool, suppress(BrokenPipeError):
        channel.send(list(pool.map(service.respond, batch)))


def main() -> None:
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    channel = Channel(sys.stdin.buffer, os.fdopen(os.dup(1), "wb"), list[AgentRequest])
    os.dup2(2, 1)
    service = Service()
    try:
        # This thread only reads, so that it sees the end of the input even while a worker hangs.
        while True:
            Thread(target=_answer, args=(service, channel.receive(), channel), daemon=True).start()
    except EOFError:
        stop_all()
        end_descendants()
        os._exit(0)


if __name__ == "__main__":
    main()
