"""Keeps a number of requests in flight, and turns the timed ones into figures."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator

from harness.errors import HarnessError
from harness.plan.measures import LATENCY, OUTPUT_TOKENS, TOKENS_A_SECOND, TPOT, TTFT
from harness.results.records import Figure, Turn
from harness.rpc.requests import TakeTurn
from harness.worker.completions import Client, Completion

_POLL_S = 0.02


class Traffic:
    """Untimed requests come before and after the timed ones, so that each of those meets the full concurrency."""

    def __init__(self, client: Client, concurrency: int) -> None:
        self._client, self._concurrency = client, concurrency
        self._in_flight: set[asyncio.Task[Completion]] = set()
        # The timed requests of a turn are the same in every scenario, however many others came before them.
        self._turns, self._untimed = itertools.count(), self._names("untimed")
        # A tenant has other prompts alone than beside the others. This changes them from round to round too, or
        # answers that stop early would give the same error in every round, and no interval would show it.
        self.seed = 0

    async def turn(self, request: TakeTurn) -> Turn:
        # The causal test's, which has to meet the server's held answers itself.
        is_single = request.steps == 1 and not (request.seconds or request.warm_up_s or request.warm_up_steps)
        lead_in = 0 if is_single or self._concurrency == 1 else self._concurrency - len(self._in_flight)
        untimed = await self._send(self._untimed, max(request.warm_up_steps, lead_in), request.warm_up_s)
        started_s, began_s, cpu_before_s = time.time(), time.perf_counter(), time.thread_time()
        timed = await self._send(self._names(f"turn {self.seed} {next(self._turns)}"), request.steps, request.seconds)
        while not is_single and await self._has_room() and not all(task.done() for task in timed):
            untimed += await self._send(self._untimed, 1)
        completions = await asyncio.gather(*timed)
        busy = (time.thread_time() - cpu_before_s) / (time.perf_counter() - began_s)
        figures = _figures(completions, 1 if is_single else self._concurrency, started_s)
        return Turn(figures, len(untimed), replies=[each.reply for each in completions], sender_busy=busy)

    async def go_on_until(self, is_over: Callable[[float], bool]) -> None:
        while not is_over(0):
            if await self._has_room(_POLL_S):
                await self._send(self._untimed, 1)

    async def drain(self) -> None:
        await asyncio.gather(*self._in_flight)
        self._in_flight = set()

    def _names(self, series: str) -> Iterator[str]:
        return (f"{self._concurrency} {series} {index}" for index in itertools.count())

    async def _send(self, names: Iterator[str], count: int, seconds: float = 0.0) -> list[asyncio.Task[Completion]]:
        sent: list[asyncio.Task[Completion]] = []
        deadline = time.monotonic() + seconds
        while await self._has_room() and (len(sent) < count or time.monotonic() < deadline):
            sent.append(asyncio.create_task(self._client.complete(next(names))))
            self._in_flight.add(sent[-1])
            if len(sent) >= count and not seconds:
                break
        return sent

    async def _has_room(self, within_s: float | None = None) -> bool:
        """Any request that has failed, timed or not, raises here."""
        if len(self._in_flight) >= self._concurrency:
            done, self._in_flight = await asyncio.wait(
                self._in_flight, timeout=within_s, return_when=asyncio.FIRST_COMPLETED
            )
            for task in done:
                task.result()
        return len(self._in_flight) < self._concurrency


def _figures(completions: list[Completion], concurrency: int, started_s: float) -> list[Figure]:
    # A chunk may hold any number of tokens, so they are counted by the server.
    tpot = [
        (each.last_ns - each.first_ns) / (each.reply.output_tokens - 1)
        for each in completions
        if each.was_streamed and each.reply.output_tokens > 1
    ]
    if not tpot:
        raise HarnessError(
            "every answer came all at once, so a token has no time; the server must stream its text, and its "
            "model must not stop at the first token"
        )
    # Little's law, which needs no window that requests would straddle.
    busy_s = sum(each.ended_ns - each.began_ns for each in completions) / 1e9 / concurrency
    rate = sum(each.reply.output_tokens for each in completions) / busy_s
    return [
        Figure([each.last_ns - each.sent_ns for each in completions], started_s, LATENCY),
        Figure([each.first_ns - each.sent_ns for each in completions], started_s, TTFT),
        Figure(tpot, started_s, TPOT),
        Figure([rate], started_s, OUTPUT_TOKENS, "per_s", more_is_better=True, rate_unit=TOKENS_A_SECOND),
    ]
