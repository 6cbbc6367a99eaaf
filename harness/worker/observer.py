"""Watches untimed steps, to see where and in which precision they compute, and whether they end with a read."""

import re
import sys
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_HEAVY = re.compile(r"_*(linear|matmul|b?mm|addmm|baddbmm|einsum|conv\w*d|lstm|gru|\w*attention\w*)_*")
_READS = {"item", "tolist", "numpy", "cpu", "equal", "allclose", "__array__", "__bool__", "__float__", "__int__"}


class Observer(TorchFunctionMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device
        self._all: set[tuple[str, torch.dtype]] = set()
        self._heavy: set[tuple[str, torch.dtype]] = set()
        # Nothing has been given to the device since a value was last read from it.
        self._has_waited = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        first = result[0] if isinstance(result, tuple | list) and result else result
        given = [value for value in args if isinstance(value, torch.Tensor)]
        if isinstance(first, torch.Tensor):
            # A copy to the host uses the device too.
            self._note([first, *given])
            if _HEAVY.fullmatch(name):
                self._heavy.add((str(first.device), first.dtype))
        may_not_block = any(value is True for value in (*args, (kwargs or {}).get("non_blocking")))
        is_copy_out = name in ("to", "copy_") and not may_not_block and not self._is_on_device(first)
        if any(map(self._is_on_device, given)) and (name in _READS or is_copy_out):
            self._has_waited = True
        # A call such as backward() gives work and returns nothing.
        elif self._is_on_device(first) or (result is None and name != "__get__"):
            self._has_waited = False
        return result

    def end_step(self, outputs: list[torch.Tensor]) -> bool:
        """Whether it has read its result back. An output on the device may come from work that is not seen here."""
        self._note(outputs)
        has_waited, self._has_waited = self._has_waited, False
        return has_waited and all(tensor.device.type == "cpu" for tensor in outputs)

    def _is_on_device(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.device == self._device

    def _note(self, tensors: list[torch.Tensor]) -> None:
        self._all |= {(str(tensor.device), tensor.dtype) for tensor in tensors}

    # A model is where its matrix products are. One mask or one copy does not move it or change its precision.

    @property
    def devices(self) -> list[str]:
        return sorted({device for device, _ in self._heavy or self._all})

    @property
    def dtypes(self) -> list[str]:
        seen = self._heavy or self._all
        return sorted({str(dtype).removeprefix("torch.") for _, dtype in seen if dtype.is_floating_point})


def graphs_compiled() -> int:
    """By torch.compile, in this process so far."""
    dynamo = sys.modules.get("torch._dynamo.utils")
    return int(dynamo.counters["stats"]["unique_graphs"]) if dynamo else 0
