"""Holds back what passes between file descriptors: packets for `tun`, a byte stream for `relay`."""

import ctypes
import multiprocessing
import os
import random
import select
import signal
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from harness.agent import linux
from harness.plan.model import Link

# Waking from sleep is late by up to this much, so the last stretch before a deadline is spun.
_SPIN_S = 150e-6
# Past this the line stops reading, and TCP slows the sender.
_MAX_HELD_BYTES = 64 << 20
_READS_PER_WAKE = 8


class Shared(ctypes.Structure):
    """Settings and counters, in memory that the line's process and its owner share."""

    _fields_ = (
        ("one_way_s", ctypes.c_double),
        ("jitter_s", ctypes.c_double),
        ("bytes_per_s", ctypes.c_double),
        ("packet_loss", ctypes.c_double),
        ("dropped", ctypes.c_uint64),
        # Where the relay sends the product's connections, and the probe's.
        ("ports", ctypes.c_uint64 * 2),
        ("carried", ctypes.c_uint64 * 2),
    )

    @classmethod
    def create(cls) -> "Shared":
        shared: Any = multiprocessing.RawValue(cls)
        return shared  # type: ignore[no-any-return]

    def shape(self, link: Link) -> None:
        self.one_way_s, self.jitter_s = link.rtt_s / 2, link.jitter_s / 2
        self.bytes_per_s, self.packet_loss = (link.bits_per_s or 0) / 8, link.packet_loss


class Lane:
    """One direction. Order is kept, as on a wire."""

    def __init__(self, source: int, sink: int, direction: int, chunk_bytes: int, on_end: Callable[[], None]) -> None:
        self.source, self.sink = source, sink
        self.queue: deque[tuple[float, memoryview]] = deque()
        self.is_blocked = self.has_ended = False
        self._direction = direction
        self._chunk_bytes = chunk_bytes
        self._on_end = on_end
        self._held_bytes = 0
        self._source_is_open = True
        self._wire_free_at = 0.0

    @property
    def wants_input(self) -> bool:
        return self._source_is_open and self._held_bytes < _MAX_HELD_BYTES

    def take_in(self, shared: Shared) -> None:
        for _ in range(_READS_PER_WAKE):
            try:
                data = os.read(self.source, self._chunk_bytes)
            except BlockingIOError:
                return
            except ConnectionError:
                data = b""
            shared.carried[self._direction] += len(data)
            if shared.packet_loss and random.random() < shared.packet_loss:
                shared.dropped += 1
                continue
            self.queue.append((self._departure(len(data), shared), memoryview(data)))
            self._held_bytes += len(data)
            if not data:
                self._source_is_open = False
                return

    def give_out(self) -> None:
        self.is_blocked = False
        while self.queue and self.queue[0][0] <= time.monotonic():
            due, data = self.queue[0]
            try:
                written = os.write(self.sink, data) if data else 0
            except BlockingIOError:
                self.is_blocked = True
                return
            except ConnectionError:
                written = 0
            if written == 0:
                self.has_ended = True
                self._on_end()
                return
            self._held_bytes -= written
            if written < len(data):
                self.queue[0] = (due, data[written:])
            else:
                self.queue.popleft()

    def _departure(self, size: int, shared: Shared) -> float:
        sent = time.monotonic()
        if shared.bytes_per_s:
            sent = self._wire_free_at = max(sent, self._wire_free_at) + size / shared.bytes_per_s
        jitter = random.uniform(-shared.jitter_s, shared.jitter_s) if shared.jitter_s else 0.0
        return sent + max(shared.one_way_s + jitter, 0.0)


def run(lanes: list[Lane], listeners: dict[int, Callable[[], list[Lane]]], shared: Shared, core: int | None) -> None:
    linux.prctl(linux.PR_SET_TIMERSLACK, 1)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    if core is not None:
        os.sched_setaffinity(0, {core})
    while True:
        deadlines = [lane.queue[0][0] for lane in lanes if lane.queue and not lane.is_blocked]
        # Unlike poll, select takes its timeout in microseconds.
        readable, _, _ = select.select(
            [*listeners, *(lane.source for lane in lanes if lane.wants_input)],
            [lane.sink for lane in lanes if lane.is_blocked],
            [],
            max(min(deadlines) - time.monotonic() - _SPIN_S, 0.0) if deadlines else None,
        )
        for lane in lanes:
            if lane.source in readable:
                lane.take_in(shared)
            lane.give_out()
        lanes = [lane for lane in lanes if not lane.has_ended]
        for listener in listeners.keys() & readable:
            lanes += listeners[listener]()
