"""Checks that a device really computes."""

import torch

from harness.errors import HarnessError
from harness.results.records import Card


def check_device(name: str) -> Card | None:
    device = torch.device(name)
    if device.type == "cuda":
        _require_cuda(device.index or 0)
    numbers = torch.arange(1024.0)
    total = (numbers.to(device) + (2 * numbers).to(device)).cpu()
    if not torch.equal(total, 3 * numbers):
        raise HarnessError(f"a vector addition on {device} gave a wrong sum; check the driver and any layer over it")
    return card_of(device)


def card_of(device: torch.device) -> Card | None:
    if device.type != "cuda":
        return None
    properties = torch.cuda.get_device_properties(device)
    return Card(
        name=properties.name,
        uuid=str(properties.uuid),
        multiprocessors=properties.multi_processor_count,
        memory_bytes=properties.total_memory,
    )


def _require_cuda(index: int) -> None:
    if not torch.backends.cuda.is_built():
        raise HarnessError(f"torch {torch.__version__} has no CUDA; install a CUDA build, or pass --device cpu")
    try:
        torch.cuda.init()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        raise HarnessError(
            f"CUDA does not start ({reason}); check the driver and CUDA_VISIBLE_DEVICES, or pass --device cpu"
        ) from error
    if index >= (count := torch.cuda.device_count()):
        raise HarnessError(f"CUDA sees {count} GPU(s); pass --device cuda:0" + (f" to cuda:{count - 1}" * (count > 1)))
