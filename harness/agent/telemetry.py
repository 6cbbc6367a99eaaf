"""Reads the card through NVML, and never writes to it. Whatever cannot be read is None."""

import math
import time
from collections.abc import Callable
from typing import Any

import pynvml

from harness.errors import HarnessError
from harness.results.records import IdleCard, Telemetry

_THROTTLE_REASONS = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "heat", 0x40: "overheating", 0x80: "power brake"}
# NVML takes the driver's locks. Polled every 5 ms, it slowed a product that also takes them by over half.
_POLL_S = 0.02
_FRESH_S = 0.25


def _read(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None


def driver_version() -> str | None:
    _read(pynvml.nvmlInit)
    version: str | None = _read(pynvml.nvmlSystemGetDriverVersion)
    return version


def check_nvml() -> str:
    try:
        pynvml.nvmlInit()
        return f"NVML {pynvml.nvmlSystemGetNVMLVersion()} sees {pynvml.nvmlDeviceGetCount()} GPU(s)"
    except pynvml.NVMLError as error:
        raise HarnessError(
            f"{error}, so telemetry will be unknown; install the driver's libnvidia-ml.so.1 "
            "(in a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility)"
        ) from error


class CardReader:
    def __init__(self, handle: Any) -> None:
        self._own = handle
        # A MIG instance has its own memory and processes, but clocks and energy are the whole card's.
        self._card = _read(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle, handle) or handle
        self._throttling: int | None = None
        self._throttling_stale_at = -math.inf

    @classmethod
    def find(cls, uuid: str | None) -> "CardReader | None":
        """By UUID, since NVML and CUDA may number the cards differently."""
        if uuid is None or driver_version() is None:
            return None
        handles = (_read(pynvml.nvmlDeviceGetHandleByUUID, f"{kind}-{uuid}") for kind in ("GPU", "MIG"))
        return next((cls(handle) for handle in handles if handle), None)

    def throttle_reasons(self) -> list[str] | None:
        """Asked after every turn, and so read only now and then."""
        if time.monotonic() > self._throttling_stale_at:
            self._throttling_stale_at = time.monotonic() + _FRESH_S
            self._throttling = _read(pynvml.nvmlDeviceGetCurrentClocksEventReasons, self._card)
            if self._throttling is None:  # Drivers before 535 have only the old name.
                self._throttling = _read(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, self._card)
        mask = self._throttling
        return None if mask is None else [reason for bit, reason in _THROTTLE_REASONS.items() if mask & bit]

    def idle(self, with_utilisation: bool) -> IdleCard:
        processes = _read(pynvml.nvmlDeviceGetComputeRunningProcesses, self._own)
        rates = _read(pynvml.nvmlDeviceGetUtilizationRates, self._own) if with_utilisation else None
        return IdleCard(
            processes=None if processes is None else len(processes),
            memory_used_bytes=self._memory_used(),
            utilisation_pct=None if rates is None else rates.gpu,
        )

    def watch(self, seconds: float) -> tuple[Telemetry, float | None]:
        """Polls a card that is under load throughout. Also gives its mean power in watts."""
        began_us = time.time_ns() // 1000
        deadline = time.monotonic() + seconds
        # The energy counter moves in jumps, so power is taken between two of them.
        jumps: list[tuple[float, int]] = []
        last = _read(pynvml.nvmlDeviceGetTotalEnergyConsumption, self._card)
        while time.monotonic() < deadline:
            time.sleep(_POLL_S)
            millijoules = _read(pynvml.nvmlDeviceGetTotalEnergyConsumption, self._card)
            if millijoules is not None and millijoules != last:
                jumps.append((time.monotonic(), last := millijoules))
        telemetry = Telemetry(
            sm_clock_mhz=_read(pynvml.nvmlDeviceGetClockInfo, self._card, pynvml.NVML_CLOCK_SM),
            max_sm_clock_mhz=_read(pynvml.nvmlDeviceGetMaxClockInfo, self._card, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=_read(pynvml.nvmlDeviceGetClockInfo, self._card, pynvml.NVML_CLOCK_MEM),
            throttle_reasons=self.throttle_reasons(),
            temperature_c=_read(pynvml.nvmlDeviceGetTemperature, self._card, pynvml.NVML_TEMPERATURE_GPU),
            utilisation_pct=self._utilisation_since(began_us),
            memory_used_bytes=self._memory_used(),
        )
        if len(jumps) < 2:
            return telemetry, None
        return telemetry, (jumps[-1][1] - jumps[0][1]) / 1000 / (jumps[-1][0] - jumps[0][0])

    def _utilisation_since(self, began_us: int) -> float | None:
        found = _read(pynvml.nvmlDeviceGetSamples, self._own, pynvml.NVML_GPU_UTILIZATION_SAMPLES, began_us)
        samples = sorted(found[1] if found else [], key=lambda sample: sample.timeStamp)
        # Each sample covers the time since the one before it, so the first reaches back before the load.
        percents = [sample.sampleValue.uiVal for sample in samples if sample.timeStamp > began_us][1:]
        return sum(percents) / len(percents) if percents else None

    def free_bytes(self) -> int | None:
        memory = _read(pynvml.nvmlDeviceGetMemoryInfo, self._own)
        return None if memory is None else int(memory.free)

    def _memory_used(self) -> int | None:
        # Version 2 leaves out what the driver reserves for itself.
        memory = _read(pynvml.nvmlDeviceGetMemoryInfo, self._own, pynvml.nvmlMemory_v2)
        return None if memory is None else int(memory.used)
