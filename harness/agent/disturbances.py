"""Signs that a measurement was disturbed from outside. None of them looks at a step's time."""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from harness.rpc.requests import CpuUse

# The agent sleeps between its looks. Waking this much late is no ordinary wait for a core.
_LATE_S = 0.1
_MEMBERS_FRESH_S = 2.0


class PauseWatch:
    """Sees a machine that was suspended or frozen by waking late, and a process that was stopped by its state."""

    def __init__(self, find_members: Callable[[], list[psutil.Process]]) -> None:
        self.paused_s = 0.0
        self._find_members = find_members
        self._members: list[psutil.Process] = []
        self._members_stale_at = -math.inf
        self._looked_at = time.monotonic()

    def restart(self) -> None:
        self.paused_s, self._looked_at = 0.0, time.monotonic()

    def look(self, slept_s: float, is_waiting: bool) -> None:
        """After a sleep that should have taken at most `slept_s`."""
        now = time.monotonic()
        passed_s, self._looked_at = now - self._looked_at, now
        if passed_s > slept_s + _LATE_S or (is_waiting and self._has_stopped_member(now)):
            self.paused_s += passed_s

    def _has_stopped_member(self, now: float) -> bool:
        if now > self._members_stale_at:
            self._members, self._members_stale_at = self._find_members(), now + _MEMBERS_FRESH_S
        for member in self._members:
            with suppress(psutil.Error):
                if member.status() == psutil.STATUS_STOPPED:
                    return True
        return False


def read_cpu_use() -> CpuUse:
    agent, own_s, allowed = psutil.Process(), 0.0, os.sched_getaffinity(0)
    for process in (agent, *agent.children(recursive=True)):
        with suppress(psutil.Error):
            own_s += sum(process.cpu_times()[:4])
    cores = [times for number, times in enumerate(psutil.cpu_times(percpu=True)) if number in allowed]
    # Interrupts are left out, since the run's own link causes most of them.
    busy_s = sum(times.user + times.nice + times.system + times.steal for times in cores)
    return CpuUse(time.monotonic(), busy_s, own_s, len(allowed))
