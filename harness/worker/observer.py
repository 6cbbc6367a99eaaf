"""Watches one untimed step, to see where and in which precision it computes."""

import re
import sys
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_HEAVY = re.compile(r"_*(linear|matmul|b?mm|addmm|baddbmm|einsum|conv\w*d|lstm|gru|\w*attention\w*)_*")


class Observer(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._all: set[tuple[str, torch.dtype]] = set()
        self._heavy: set[tuple[str, torch.dtype]] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        first = result[0] if isinstance(result, tuple) and result else result
        if isinstance(first, torch.Tensor):
            # A copy to the host uses the device too.
            self.note([first, *(value for value in args if isinstance(value, torch.Tensor))])
            if _HEAVY.fullmatch(getattr(func, "__name__", "")):
                self._heavy.add((str(first.device), first.dtype))
        return result

    def note(self, tensors: list[torch.Tensor]) -> None:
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
