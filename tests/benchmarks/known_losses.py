"""How near default runs come to known costs: python -m tests.benchmarks.known_losses [RUNS] [COST...]

Each core runs one at a time.
"""

import multiprocessing
import os
import sys
import tempfile
import time

from tests.support.cli import Harness
from tests.support.known_losses import TRUE_RATIOS, measure


def one_run(name):
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        ratio, (low, high), truth = measure(Harness(folder), name)
    seconds = time.monotonic() - began
    print(f"{name}: {ratio:.4f} [{low:.4f}, {high:.4f}] against {truth:.4f}, in {seconds:.0f} s", flush=True)
    return name, ratio / truth - 1, low <= truth <= high


if __name__ == "__main__":
    runs, names = int(sys.argv[1]) if sys.argv[1:] else 10, sys.argv[2:] or list(TRUE_RATIOS)
    forking = multiprocessing.get_context("fork")  # A lambda cannot be sent to a process that starts afresh.
    cores = forking.SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    with forking.Pool(len(os.sched_getaffinity(0)), lambda: os.sched_setaffinity(0, {cores.get()})) as pool:
        found = pool.map(one_run, names * runs, chunksize=1)
    for name in names:
        _, errors, covered = zip(*(each for each in found if each[0] == name), strict=True)
        print(f"{name}: worst error {max(errors, key=abs):+.2%}; {sum(covered)} of {runs} intervals hold the truth")
