"""What the load generator adds to a server's known times: python -m tests.benchmarks.load_generator"""

import asyncio
import socket
import subprocess
import sys
from statistics import fmean

from harness.plan.model import LlmServer
from harness.results.records import WorkerId
from harness.rpc.requests import TakeTurn
from harness.worker.completions import Client
from harness.worker.traffic import Traffic
from tests.support import llm_server

TOKENS = 128


async def measure(port):
    client = Client(f"http://127.0.0.1:{port}", LlmServer("known", "", ".", 512, TOKENS), seed=1)
    while not await client.is_ready():
        await asyncio.sleep(0.05)
    print(
        "| Concurrency | Added to TTFT | Added to a token's time | At worst | Output tokens, of the true rate | Busy |"
    )
    for concurrency in (1, 8, 32, 128):
        traffic = Traffic(client, concurrency)
        turn = await traffic.turn(TakeTurn(WorkerId("native"), 5 * concurrency + 5))
        await traffic.drain()
        _, ttft, tpot, rate = (each.values for each in turn.figures)
        true_rate = concurrency * TOKENS / (llm_server.TTFT_S + (TOKENS - 1) * llm_server.TPOT_S)
        added = [fmean(ttft) / 1e6 - 1e3 * llm_server.TTFT_S]
        added += [each / 1e6 - 1e3 * llm_server.TPOT_S for each in (fmean(tpot), max(tpot))]
        print(
            f"| {concurrency} | {' | '.join(f'{each:.3f} ms' for each in added)} | {rate[0] / true_rate:.1%} |", end=""
        )
        print(f" {turn.sender_busy:.0%} |")
    await client.close()


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as free:
        free_port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, llm_server.__file__, str(free_port)]) as server:
        try:
            asyncio.run(measure(free_port))
        finally:
            server.kill()
