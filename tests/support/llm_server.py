"""An OpenAI-compatible server whose times are known: python llm_server.py PORT [TRAIT...]

A first token takes 20 ms and each later one 4 ms. Its chunks hold 1, 3 and 2 tokens in turn. TEST_TRAITS adds traits.
"""

import asyncio
import io
import itertools
import json
import os
import re
import selectors
import subprocess
import sys
import time
import zlib
from contextlib import closing, nullcontext

TTFT_S, TPOT_S = 0.02, 0.004
TRAITS = {*sys.argv[2:], *os.environ.get("TEST_TRAITS", "").split()}
BEGAN, NUMBERS, ONE_AT_A_TIME = time.monotonic(), itertools.count(1), asyncio.Lock()


def answer(writer, status, body=None):
    kind = "application/json" if body else "text/event-stream"
    writer.write(f"HTTP/1.0 {status} -\r\nContent-Type: {kind}\r\n\r\n{json.dumps(body) if body else ''}".encode())


def event(writer, text=None, finish_reason=None, **fields):
    choices = [] if text is None else [{"text": text, "finish_reason": finish_reason}]
    writer.write(f"data: {json.dumps({'object': 'text_completion', 'choices': choices, **fields})}\r\n\r\n".encode())


async def handle(reader, writer):
    with closing(writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        if head.startswith("GET"):
            is_loading = "loads" in TRAITS and time.monotonic() < BEGAN + 0.3
            return answer(writer, 503 if is_loading else 200, {"data": [{"id": "known"}]})
        body = json.loads(await reader.readexactly(int(re.search(r"(?i)content-length: (\d+)", head)[1])))
        if "picky" in TRAITS and ("ignore_eos" in body or body.get("model") != "known"):
            return answer(writer, 422, {"detail": "unexpected fields"})
        if log := os.environ.get("TEST_PROMPTS"):
            with open(log, "a") as file:  # noqa: PTH123
                print(body["prompt"], file=file)
        faults = TRAITS if next(NUMBERS) % 13 == 0 else ()
        if "errs" in faults:
            return answer(writer, 500, {"error": "the engine is full"})
        if "dies" in faults:
            print("the engine has died", flush=True)
            os._exit(3)
        async with ONE_AT_A_TIME if "queues" in TRAITS else nullcontext():
            return await stream(writer, body, faults)


async def stream(writer, body, faults):
    began, slowness = time.monotonic(), 2 if "slow" in TRAITS else 1
    answer(writer, 200)
    connection, writer = writer, io.BytesIO() if "buffers" in TRAITS else writer
    writer.write(b": a comment\n\n")
    event(writer, "")
    count, seed = body["max_tokens"] - ("stops" in faults or "truncates" in faults), zlib.crc32(body["prompt"].encode())
    words = [f"{seed + number:x} " for number in range(count)]
    words[-1] = "else" if "garbles" in TRAITS else words[-1]
    sent, sizes = 0, itertools.cycle((1, 3, 2))
    while sent < count:
        size = next(sizes)
        sent, text = min(sent + size, count), "".join(words[sent : sent + size])
        await asyncio.sleep(began + slowness * (TTFT_S + (sent - 1) * TPOT_S) - time.monotonic())
        if sent > 1 and "hangs-up" in faults:
            return
        if sent > 1 and "fails-late" in faults:
            event(writer, error={"message": "out of blocks"})
        event(writer, text, None if sent < count else "stop" if "stops" in faults else "length")
    if "uncounted" not in TRAITS:
        event(writer, usage={"prompt_tokens": len(body["prompt"].split()), "completion_tokens": count})
    connection.write(b"data: [DONE]" if writer is connection else writer.getvalue())


async def serve(port):
    await (await asyncio.start_server(handle, "127.0.0.1", port, backlog=512)).serve_forever()


if __name__ == "__main__":
    if "sheds-the-layer" in TRAITS and "LD_PRELOAD" in os.environ:
        sys.exit(subprocess.call(["env", "-u", "LD_PRELOAD", sys.executable, *sys.argv]))
    # Unlike epoll, select does not round a sleep up to a whole millisecond.
    asyncio.run(serve(int(sys.argv[1])), loop_factory=lambda: asyncio.SelectorEventLoop(selectors.SelectSelector()))
