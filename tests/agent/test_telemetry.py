"""NVML needs a card, so these replace its calls. tests/gpu reads a real one."""

import time
from types import SimpleNamespace

import pynvml
import pytest

from harness.agent.telemetry import CardReader
from harness.results.records import IdleCard, Telemetry


def unsupported(*_):
    raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)


@pytest.fixture
def nvml(monkeypatch):
    """Every reading is unsupported until a test gives it, and any other call fails the test."""
    for name in (name for name in dir(pynvml) if name.startswith("nvmlDevice") and callable(getattr(pynvml, name))):
        reads = name.startswith("nvmlDeviceGet")
        monkeypatch.setattr(pynvml, name, unsupported if reads else lambda *_: pytest.fail("it changed the card"))
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlSystemGetDriverVersion", lambda: "580")
    return lambda name, function: monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", function)


def test_what_is_unsupported_is_unknown_and_not_zero(nvml):
    card = CardReader("handle")
    assert card.watch(0.02) == (Telemetry(), None)
    assert card.idle(with_utilisation=True) == IdleCard()


def test_the_card_is_found_by_uuid_and_a_mig_instance_through_its_parent(nvml):
    nvml("HandleByUUID", lambda uuid: "instance" if uuid == "MIG-1234" else unsupported())
    nvml("DeviceHandleFromMigDeviceHandle", {"instance": "parent"}.get)
    nvml("ClockInfo", lambda handle, _: {"parent": 1980}[handle])
    nvml("MemoryInfo", lambda handle, _: SimpleNamespace(used={"instance": 5}[handle]))
    card = CardReader.find("1234")
    assert (card.watch(0)[0].sm_clock_mhz, card.idle(False).memory_used_bytes) == (1980, 5)
    assert CardReader.find("5678") is None


def test_an_idle_card_is_not_throttled(nvml):
    nvml("CurrentClocksThrottleReasons", lambda _: 0x1)
    assert CardReader("handle").throttle_reasons() == []
    nvml("CurrentClocksEventReasons", lambda _: 0x25)
    assert CardReader("handle").throttle_reasons() == ["power cap", "heat"]


def test_power_is_taken_between_the_counters_jumps(nvml):
    nvml("TotalEnergyConsumption", lambda _: int(time.monotonic() * 10) * 30_000)
    assert CardReader("handle").watch(0.45)[1] == pytest.approx(300, rel=0.1)
