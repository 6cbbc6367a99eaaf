"""What this process may use. A container sees all of its node's cores and memory, and is held to its own limits."""

import math
import os
from pathlib import Path

import psutil

_GROUP = Path("/sys/fs/cgroup")


def usable_cores() -> float:
    quota, period = _limit("cpu.max") or (math.inf, 1)
    return min(len(os.sched_getaffinity(0)), quota / period)


def usable_bytes() -> float:
    return min([psutil.virtual_memory().available, *_limit("memory.max")])


def _limit(name: str) -> list[int]:
    words = (_GROUP / name).read_text().split() if (_GROUP / name).exists() else []
    return [] if "max" in words else list(map(int, words))
