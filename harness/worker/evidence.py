"""What a worker can see of the layer under it."""

import ctypes

from harness.results.records import DriverView, Evidence, Outputs
from harness.rpc.requests import Configure
from harness.worker import libraries


def gather_evidence(settings: Configure, outputs: Outputs, mapped: set[str]) -> Evidence:
    attributes = settings.watched_attributes
    return Evidence(
        outputs=outputs,
        libraries=libraries.found_among(settings.watched_libraries, mapped),
        preloads=libraries.preload_names(),
        driver=None if attributes is None else _ask_the_driver(settings.device, attributes),
    )


def _ask_the_driver(device: str, attributes: tuple[int, ...]) -> DriverView | None:
    kind, _, index = device.partition(":")
    if kind != "cuda":
        return None
    cuda = ctypes.CDLL("libcuda.so.1")
    handle, memory, name = ctypes.c_int(), ctypes.c_size_t(), ctypes.create_string_buffer(256)
    # Each call gives zero on success.
    if (
        cuda.cuInit(0)
        or cuda.cuDeviceGet(ctypes.byref(handle), int(index or 0))
        or cuda.cuDeviceGetName(name, len(name), handle)
        or cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), handle)
    ):
        return None

    def attribute(number: int) -> int | None:
        value = ctypes.c_int()
        return None if cuda.cuDeviceGetAttribute(ctypes.byref(value), number, handle) else value.value

    return DriverView(name.value.decode(errors="replace"), memory.value, {each: attribute(each) for each in attributes})
