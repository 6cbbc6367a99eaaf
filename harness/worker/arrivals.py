"""Requests that arrive at random times, as a Poisson process, and wait in a queue for their step."""

import random
import time
from collections.abc import Callable
from typing import NamedTuple

# A sleep ends late by about this much, so the rest of a wait is spent awake.
_AWAKE_NS = 300_000
# A queue that has not emptied by this many times its stretch never will.
_LONGEST_STRETCHES = 2


class Served(NamedTuple):
    step_ns: list[float]
    # From when each request was due.
    latency_ns: list[float]
    per_s: float


class Arrivals:
    """Each stretch begins where the last one ended, with whatever queue that left."""

    def __init__(self, per_s: float, seed: str) -> None:
        self._per_ns, self._seed = per_s / 1e9, seed
        self._origin_ns = float(time.perf_counter_ns())

    def serve(self, step: Callable[[], object], seconds: float, least: int, part: str) -> Served:
        """Those that are due within `seconds`. A part has the same gaps in every scenario, whatever came before it."""
        gaps, clock = random.Random(f"{self._seed} {part}"), time.perf_counter_ns
        due_ns, end_ns, began_ns = self._origin_ns, self._origin_ns + seconds * 1e9, clock()
        steps: list[float] = []
        latencies: list[float] = []
        while (due_ns := due_ns + gaps.expovariate(self._per_ns)) < end_ns or len(steps) < least:
            if len(steps) >= least and clock() - began_ns > _LONGEST_STRETCHES * seconds * 1e9:
                break
            _wait_until(due_ns)
            before = clock()
            step()
            after = clock()
            steps.append(after - before)
            latencies.append(after - due_ns)
            end_ns = max(end_ns, due_ns)
        elapsed_ns, self._origin_ns = max(end_ns - self._origin_ns, clock() - began_ns, 1), end_ns
        return Served(steps, latencies, 1e9 * len(steps) / elapsed_ns)

    def serve_until(self, step: Callable[[], object], is_over: Callable[[float], bool]) -> None:
        """`is_over` waits for at most the seconds that it is given."""
        gaps, due_ns = random.Random(self._seed), self._origin_ns
        while True:
            due_ns += gaps.expovariate(self._per_ns)
            if is_over(max(due_ns - time.perf_counter_ns(), 0) / 1e9):
                return
            step()


def _wait_until(due_ns: float) -> None:
    if (asleep_ns := due_ns - _AWAKE_NS - time.perf_counter_ns()) > 0:
        time.sleep(asleep_ns / 1e9)
    while time.perf_counter_ns() < due_ns:
        pass
