"""Gives each tenant's timed thread and the delay line a core, where there are enough."""

import os
from pathlib import Path
from typing import NamedTuple

import psutil

from harness.worker.limits import usable_cores

_MIN_CORES = 4


class Cores(NamedTuple):
    # Whole ones, as far as a container's limit lets them be used.
    usable: int
    # By tenant.
    timing: dict[int, int]
    delay_line: int | None = None
    servers: list[int] | None = None


def assign_cores(tenants: int) -> Cores:
    """The idlest ones, with their hyper-thread siblings left unused."""
    groups: dict[str, list[int]] = {}
    for core in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        groups.setdefault(siblings.read_text() if siblings.exists() else str(core), []).append(core)
    usable = int(min(len(groups), usable_cores()))
    if len(groups) < (_MIN_CORES if tenants == 1 else tenants):
        return Cores(usable, {})
    load = dict(enumerate(psutil.cpu_percent(interval=0.1, percpu=True)))
    # Runs that start together would all pick the same idle cores, so the process id breaks ties.
    ranked = sorted(
        groups.values(),
        key=lambda group: (sum(load.get(core, 0) for core in group) // 25, group[0] == 0, hash((os.getpid(), *group))),
    )
    timing, spare = {number: group[0] for number, group in enumerate(ranked[:tenants], 1)}, ranked[tenants:]
    # Servers and the delay line take whatever is free, unless there is a core for each of them.
    if len(spare) <= tenants:
        return Cores(usable, timing)
    return Cores(usable, timing, spare[0][0], [core for group in spare[1:] for core in group])
