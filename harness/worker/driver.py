"""What the CUDA driver's interface says of a device, without torch. A layer may be answering."""

import ctypes
import subprocess
import sys
import uuid
from pathlib import Path

import msgspec

from harness.results.records import Card, DriverView
from harness.rpc.child import python_module
from harness.rpc.requests import Configure

_MULTIPROCESSOR_COUNT = 16
_Answer = tuple[DriverView | None, Card | None]


def ask_the_driver(device: str, attributes: tuple[int, ...]) -> _Answer:
    kind, _, index = device.partition(":")
    if kind != "cuda":
        return None, None
    cuda = ctypes.CDLL("libcuda.so.1")
    handle, memory, name = ctypes.c_int(), ctypes.c_size_t(), ctypes.create_string_buffer(256)
    # Each call gives zero on success.
    if (
        cuda.cuInit(0)
        or cuda.cuDeviceGet(ctypes.byref(handle), int(index or 0))
        or cuda.cuDeviceGetName(name, len(name), handle)
        or cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), handle)
    ):
        return None, None

    def attribute(number: int) -> int | None:
        value = ctypes.c_int()
        return None if cuda.cuDeviceGetAttribute(ctypes.byref(value), number, handle) else value.value

    view = DriverView(name.value.decode(errors="replace"), memory.value, {each: attribute(each) for each in attributes})
    identifier = ctypes.create_string_buffer(16)
    if not hasattr(cuda, "cuDeviceGetUuid_v2") or cuda.cuDeviceGetUuid_v2(identifier, handle):
        return view, None
    card = Card(
        view.device_name, str(uuid.UUID(bytes=identifier.raw)), attribute(_MULTIPROCESSOR_COUNT) or 0, memory.value
    )
    return view, card


def ask_under_the_layer(settings: Configure) -> _Answer:
    """For a worker that has no layer itself: in a process that is started as its program is."""
    if not settings.device.startswith("cuda"):
        return None, None
    # A layer may print, so the answer has a file of its own.
    answer = Path(settings.scratch, f"driver-{uuid.uuid4()}.json")
    arguments = [str(answer), settings.device, *map(str, settings.watched_attributes or ())]
    subprocess.run([*settings.program_prefix, *python_module(__name__), *arguments], env=settings.program_env)
    return msgspec.json.decode(answer.read_bytes(), type=_Answer) if answer.exists() else (None, None)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(msgspec.json.encode(ask_the_driver(sys.argv[2], tuple(map(int, sys.argv[3:])))))
