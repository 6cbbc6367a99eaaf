"""Tenants and products with a known answer. A step sleeps for its time on a make-believe card, and so needs no core.

HARNESS_TEST_CARD says what the product does with that card. Natively, any number of steps fit on it at once.
"""

import fcntl
import itertools
import os
import resource
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch

CARD = os.environ.get("HARNESS_TEST_CARD")
overrun_s = [0.0]


@contextmanager
def _locked(name):
    with open(Path(os.environ["HARNESS_TEST_FOLDER"], name), "w") as file:  # noqa: PTH123
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def _sleep(seconds):
    """What one sleep overran is taken off the next, so that a noisy host does not change the mean."""
    began = time.perf_counter()
    time.sleep(max(seconds - overrun_s[0], 0))
    overrun_s[0] += time.perf_counter() - began - seconds


def _run_on_card(seconds):
    if CARD == "lock":
        # Whoever waits holds the queue, so that the one who has just finished cannot get back in first.
        with _locked("queue") as queue, _locked("card"):
            fcntl.flock(queue, fcntl.LOCK_UN)
            _sleep(seconds)
    elif CARD == "split":
        _sleep(seconds / (0.8 if int(os.environ["HARNESS_TEST_SHARE"]) > 50 else 0.2))
    else:
        _sleep(seconds)


def _tenant(step_s, before_step=lambda number: None):
    def build(device):
        values, numbers = torch.ones(2, 2).to(device), itertools.count()

        def step():
            before_step(next(numbers))
            _run_on_card(step_s)
            return values @ values

        return step

    return build


def _start_late(number):
    """The load takes four steps. Under a product, the next holds it up for longer than a whole turn."""
    if number == 4 and CARD:
        time.sleep(2)


def _end_early(number):
    if number == 12 and CARD:
        os.kill(os.getpid(), signal.SIGKILL)


quick, slow = _tenant(0.02), _tenant(0.04)
late, dying = _tenant(0.04, _start_late), _tenant(0.04, _end_early)


def limit_memory(limit_bytes):
    """The kernel's own limit on what this process maps from now on."""
    most = psutil.Process().memory_info().vms + limit_bytes
    resource.setrlimit(resource.RLIMIT_AS, (most, most))


def _allocate_badly(size, **options):
    allocated.append(size if isinstance(size, int) else 0)
    if sum(allocated) > 64 << 20:
        os.kill(int(Path(os.environ["HARNESS_TEST_FOLDER"], "1").read_text()), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    return ones(size, **options)


if CARD == "limit":
    limit_memory(256 << 20)
elif CARD == "kills-neighbour":
    Path(os.environ["HARNESS_TEST_FOLDER"], os.environ["HARNESS_TEST_TENANT"]).write_text(str(os.getpid()))
    allocated, ones = [], torch.ones
    torch.ones = lambda size, *more, **options: ones(size, *more) if more else _allocate_badly(size, **options)
