"""Loads, times and checks one workload at a time. Every scenario runs this same code."""

import functools
import gc
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import torch

from harness.errors import HarnessError
from harness.plan.measures import LATENCY
from harness.results.records import REQUESTS, Evidence, Figure, Loaded, Turn
from harness.rpc.requests import Configure, KeepBusy, RunLoadGen, TakeTurn
from harness.worker.arrivals import Arrivals
from harness.worker.builders import builder_of, identity_of, module_of
from harness.worker.devices import card_of
from harness.worker.evidence import gather_evidence
from harness.worker.fingerprint import fingerprint, output_tensors
from harness.worker.libraries import mapped_files
from harness.worker.observer import Observer, graphs_compiled
from harness.worker.switches import apply_settings, read_settings
from harness.workloads.parts import Step

# Two in a row, since a step may read its result back only every so often. The others give times.
_FIRST_STEPS_OBSERVED = (False, True, True, False)


class Runner:
    _step: Step
    _finish: Step

    def __init__(self, settings: Configure) -> None:
        self._settings = settings
        self._device = torch.device(settings.device)
        self._grad_mode = getattr(torch, settings.grad_mode)
        self._marker = torch.zeros(1).to(self._device)
        self._read_marker = self._marker.item
        self.card = card_of(self._device)
        self._steps_taken = 0
        # Of a tenant at part load.
        self._new_arrivals: Callable[[], Arrivals] | None = None
        self._allocated: list[torch.Tensor] = []
        # A shipped model's imports belong to start-up. One that fails will fail again in its own cell, and be reported
        # there. A user's file may do anything as it is imported, so that is left to its own cell.
        for workload in (each for each in settings.workloads if not each.is_users):
            with suppress(Exception):
                module_of(workload)
        self._note_imports()
        gc.enable()

    def _note_imports(self) -> None:
        # A full collection of these libraries' objects would stall a step for a tenth of a second.
        gc.freeze()
        self._switches, self._default_device = read_settings(), torch.get_default_device()

    def load(self, name: str) -> Loaded:
        (workload,) = (each for each in self._settings.workloads if each.name == name)
        began = time.perf_counter()
        self._seed()
        build = builder_of(workload, self._device, self._settings.size)
        if workload.is_users:
            self._note_imports()
        compiled_before = graphs_compiled()
        self._seed()
        self._step = build()
        if not callable(self._step):
            raise HarnessError(f"{workload.name} returned a {type(self._step).__name__}; return the step, a function")
        self._read_marker()
        load_s = time.perf_counter() - began

        observer = Observer(self._marker.device)
        durations, outputs, read_back = [], [], []
        with self._grad_mode():
            for is_observed in _FIRST_STEPS_OBSERVED:
                self._seed()
                began = time.perf_counter()
                with observer if is_observed else nullcontext():
                    output = self._checked_step()
                self._read_marker()
                durations.append(time.perf_counter() - began)
                if len(durations) < len(_FIRST_STEPS_OBSERVED):
                    outputs.append(fingerprint(output))
                if is_observed:
                    read_back.append(observer.end_step(output_tensors(output)))
        # A step ends when a value has been read back: a layer can cut a synchronise short, but not that.
        self._finish = (lambda: None) if getattr(self._step, "reads_back", all(read_back)) else self._read_marker
        self._steps_taken = 0
        return Loaded(
            load_s=load_s,
            first_step_s=durations[0],
            step_s=min(durations[1:]),
            outputs=outputs,
            given_device=str(self._marker.device),
            devices=observer.devices,
            dtypes=observer.dtypes,
            compiled=graphs_compiled() > compiled_before,
            identity=identity_of(workload),
        )

    def turn(self, request: TakeTurn) -> Turn:
        with self._grad_mode(), _pinned(self._settings.timing_core):
            if self._new_arrivals:
                return self._serve(self._new_arrivals(), request)
            untimed = self._time_steps(request.warm_up_steps, request.warm_up_s)
            if isinstance(request, RunLoadGen):
                from harness.worker.loadgen import single_stream

                turn = single_stream(self._step, request.seconds)
            else:
                started_s = time.time()
                turn = Turn([Figure(self._time_steps(request.steps, request.seconds), started_s)])
        turn.untimed_steps = len(untimed)
        self._steps_taken += len(untimed) + len(turn.step_ns)
        return turn

    def begin_steps(self, request: KeepBusy) -> None:
        if request.arrivals_per_s:
            self._new_arrivals = functools.partial(
                Arrivals, request.arrivals_per_s, f"{self._settings.seed} {request.seed}"
            )
        with self._grad_mode():
            self._whole_step()

    def step_until(self, is_over: Callable[[float], bool]) -> None:
        with self._grad_mode(), _pinned(self._settings.timing_core):
            if self._new_arrivals:
                self._new_arrivals().serve_until(self._whole_step, is_over)
            while not is_over(0):
                self._whole_step()

    def end_steps(self) -> None:
        self._new_arrivals = None

    def allocate(self, byte_count: int) -> None:
        # Writing to it, since a layer or a kernel may hand out memory that it does not have.
        self._allocated.append(torch.ones(byte_count, dtype=torch.uint8, device=self._device))
        self._marker.mul_(0)
        self._read_marker()

    def evidence(self) -> Evidence:
        # Cached memory still holds the last right answer, which would hide a dropped kernel.
        self._empty_cache()
        self._seed()
        with self._grad_mode():
            outputs = fingerprint(self._step())
        evidence = gather_evidence(self._settings, outputs, mapped_files(os.getpid()))
        evidence.after_steps = self._steps_taken
        return evidence

    def unload(self) -> None:
        del self._step
        gc.collect()
        self._empty_cache()
        # What one workload switches on must not reach the next, which may follow a fresh worker in another scenario.
        apply_settings(self._switches)
        if torch.get_default_device() != self._default_device:
            torch.set_default_device(None if self._default_device.type == "cpu" else self._default_device)

    def _checked_step(self) -> Any:
        try:
            return self._step()
        except RuntimeError as error:
            if "does not require grad" not in str(error):
                raise
            advice = "to train, wrap the step's body in torch.inference_mode(False) and torch.enable_grad()"
            raise HarnessError(f"steps run under {self._settings.grad_mode}; {advice}") from error

    def _whole_step(self) -> None:
        self._step()
        self._finish()

    def _serve(self, arrivals: Arrivals, request: TakeTurn) -> Turn:
        untimed = arrivals.serve(self._whole_step, request.warm_up_s, request.warm_up_steps, "untimed")
        started_s = time.time()
        timed = arrivals.serve(self._whole_step, request.seconds, request.steps, "timed")
        rate = Figure([timed.per_s], started_s, REQUESTS, "per_s", more_is_better=True)
        return Turn(
            [Figure(timed.step_ns, started_s), Figure(timed.latency_ns, started_s, LATENCY), rate], len(untimed.step_ns)
        )

    def _time_steps(self, count: int, seconds: float) -> list[float]:
        step, finish, clock = self._step, self._finish, time.perf_counter_ns
        durations: list[float] = []
        before = clock()
        deadline = before + seconds * 1e9
        while len(durations) < count or before < deadline:
            step()
            finish()
            after = clock()
            durations.append(after - before)
            before = after
        return durations

    def _seed(self) -> None:
        random.seed(self._settings.seed)
        np.random.seed(self._settings.seed)
        torch.manual_seed(self._settings.seed)

    def _empty_cache(self) -> None:
        backend: Any = getattr(torch, self._device.type, None)
        if hasattr(backend, "empty_cache"):
            backend.empty_cache()


@contextmanager
def _pinned(core: int | None) -> Iterator[None]:
    """Only this thread, and only for a turn: loads run in parallel, and a product's own threads stay free."""
    if core is None:
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
