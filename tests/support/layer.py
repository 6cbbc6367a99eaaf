"""A test product's client. Importing it wraps torch.relu in the behaviour that HARNESS_TEST_LAYER names."""

import itertools
import os
import signal
import socket
import threading
import time
import traceback
from pathlib import Path

import torch

from tests.support.workloads import STEP_S

FRAGILE_WIDTH = 13

relu = torch.relu
calls = itertools.count(1)


def spin(seconds):
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        pass


def connect():
    connection = socket.create_connection((os.environ["TEST_HOST"], int(os.environ["TEST_PORT"])))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def round_trip():
    server.sendall(b".")
    if not server.recv(1):
        raise ConnectionError("the server hung up")


def heartbeat():
    while True:
        round_trip()
        time.sleep(0.002)


def announce(call):
    """It costs half a step. In the first round it leaves a file in mid-turn, and waits for whoever looks for that."""
    spin(STEP_S / 2)
    # The steps that lead to a round's start are a turn of one timed step.
    turns = (frame.f_locals["request"] for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "turn")
    if not Path("timing").exists() and any(turn.steps > 1 for turn in turns):
        Path("starting").write_text(str(os.getpid()))
        Path("starting").rename("timing")
        spin(1)


def flood():
    while True:
        os.write(1, b"x" * 999 + b"\n")


def fail(error):
    raise error


BEFORE = {
    "announces": announce,
    "trips": lambda call: [round_trip() for _ in range(int(os.environ["HARNESS_TEST_TRIPS"]))],
}
BREAKAGE = {
    "crash": lambda: os.kill(os.getpid(), signal.SIGSEGV),
    "hang": lambda: time.sleep(1000),
    "oom": lambda: fail(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")),
    "flood": flood,
    "refuse": lambda: fail(NotImplementedError("no kernel for relu")),
    "leak": lambda: fail(RuntimeError(f"denied {os.environ['MY_API_KEY']} and {os.environ['ACME_TOKEN']}")),
    "kill-server": lambda: (server.sendall(b"!"), round_trip()),
}
SPOILAGE = {
    "nan": lambda result, call: result * float("nan"),
    "second-step": lambda result, call: result * (1.01 if call > 1 else 1),
    "late": lambda result, call: result * (1.01 if call > 10 else 1),
}


def wrapped(tensor):
    call = next(calls)
    if behaviour in BEFORE:
        BEFORE[behaviour](call)
    if behaviour in BREAKAGE and len(tensor) == FRAGILE_WIDTH:
        BREAKAGE[behaviour]()
    elif behaviour == "kill-server":
        round_trip()
    return SPOILAGE.get(behaviour, lambda result, call: result)(relu(tensor), call)


behaviour = os.environ["HARNESS_TEST_LAYER"]
server = connect() if "TEST_PORT" in os.environ else None
if behaviour == "heartbeat":
    threading.Thread(target=heartbeat, daemon=True).start()
torch.relu = wrapped
