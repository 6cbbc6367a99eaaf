"""Keeps two jobs from measuring at once. The locks are the kernel's, so they end with their process."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def alone(volume: Path) -> Iterator[None]:
    """For a moment, against every other runner."""
    with (volume / ".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def turn(volume: Path, job: str) -> Iterator[None]:
    """Shared by the shards of one job. Those of another wait."""
    with (volume / ".turn").open("a+") as file:
        announced = job
        while (holder := _join(volume, file, job)) != job:
            if holder != announced:
                print(f"Waiting for {holder} to end")
                announced = holder
            time.sleep(1)
        yield


def _join(volume: Path, file: IO[str], job: str) -> str:
    """Says whose turn it is, and takes part in it if it is this job's or nobody's."""
    with alone(volume):
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = Path(file.name).read_text()
        else:
            file.truncate(0)
            print(holder := job, end="", file=file, flush=True)
        if holder == job:
            fcntl.flock(file, fcntl.LOCK_SH)
        return holder
