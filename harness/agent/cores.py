"""Gives the timed thread and the delay line a core each, where there are enough."""

import os
from pathlib import Path
from typing import NamedTuple

import psutil

_MIN_CORES = 4


class Cores(NamedTuple):
    timing: int | None = None
    delay_line: int | None = None
    servers: list[int] | None = None


def assign_cores() -> Cores:
    """The idlest ones, with their hyper-thread siblings left unused."""
    groups: dict[str, list[int]] = {}
    for core in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        groups.setdefault(siblings.read_text() if siblings.exists() else str(core), []).append(core)
    if len(groups) < _MIN_CORES:
        return Cores()
    load = dict(enumerate(psutil.cpu_percent(interval=0.1, percpu=True)))
    # Runs that start together would all pick the same idle cores, so the process id breaks ties.
    ranked = sorted(
        groups.values(),
        key=lambda group: (sum(load.get(core, 0) for core in group) // 25, group[0] == 0, hash((os.getpid(), *group))),
    )
    return Cores(ranked[0][0], ranked[1][0], [core for group in ranked[2:] for core in group])
