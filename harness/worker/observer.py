"""Watches one untimed step, to see where and in which precision it computes."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class Observer(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.devices: set[str] = set()
        self.dtypes: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.note(result)
            # A copy to the host uses the device too.
            self.devices.update(str(value.device) for value in args if isinstance(value, torch.Tensor))
        return result

    def note(self, tensor: torch.Tensor) -> None:
        self.devices.add(str(tensor.device))
        if tensor.is_floating_point():
            self.dtypes.add(str(tensor.dtype).removeprefix("torch."))
