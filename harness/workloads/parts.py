"""What the shipped workloads are built from."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from harness.plan.model import Size

Step = Callable[[], Any]

# The step of a LoadGen workload takes the number of one of this many samples.
LOADGEN_SAMPLES = 64
# Prime, so that no two rows of a weight are alike.
_POOL_SIZE = 250_007


@dataclass(frozen=True)
class Setup:
    device: torch.device
    dtype: torch.dtype
    size: Size

    def pick[T](self, full: T, small: T) -> T:
        return full if self.size == "full" else small

    # Random numbers come from the host: a GPU's depend on how many multiprocessors a product leaves it.

    def normal(self, *shape: int) -> torch.Tensor:
        return _tile(self._pool, shape).to(self.device, self.dtype)

    def integers(self, high: int, *shape: int) -> torch.Tensor:
        return torch.randint(high, shape).to(self.device)

    def model(self, construct: Callable[[], nn.Module]) -> Any:
        """With seeded random weights, all cut from one small pool; drawing them all takes seconds."""
        with nn.modules.module.register_module_parameter_registration_hook(_without_data):  # type: ignore[arg-type]
            model = construct()
        made: dict[nn.Parameter, nn.Parameter] = {}
        for module in model.modules():
            for name, empty in list(module.named_parameters(recurse=False)):
                if empty not in made:
                    made[empty] = nn.Parameter(self._weight(name, empty.shape), empty.requires_grad)
                setattr(module, name, made[empty])
            for name, buffer in list(module.named_buffers(recurse=False)):
                setattr(module, name, buffer.to(self.device, self.dtype if buffer.is_floating_point() else None))
        return model.eval()

    def _weight(self, name: str, shape: torch.Size) -> torch.Tensor:
        noise = _tile(self._pool, shape)
        if len(shape) > 1:
            return noise.mul(math.prod(shape[1:]) ** -0.5).to(self.device, self.dtype)
        is_gain = name == "weight"
        return noise.mul(0.02).add(1.0 if is_gain else 0.0).to(self.device, self.dtype)

    @functools.cached_property
    def _pool(self) -> torch.Tensor:
        # Small weights are sooner uploaded than made with calls that a remote GPU has to wait for.
        return torch.randn(_POOL_SIZE).to(self.pick(self.device, torch.device("cpu")))


@dataclass(frozen=True)
class Forward:
    """A step that is one forward pass over inputs that are already on the device."""

    model: Any
    inputs: dict[str, Any]
    outputs: tuple[str, ...] = ("logits",)

    def __call__(self) -> list[torch.Tensor]:
        result = self.model(**self.inputs)
        return [result[name] for name in self.outputs]


def reads_back(step: Step) -> Step:
    """Marks a step that ends by copying its result to the host, so that the harness adds no wait of its own."""
    vars(step)["reads_back"] = True
    return step


def _tile(pool: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    # The offset is a tensor so that weights of one shape make identical calls, which a remote GPU need not wait for.
    start = torch.randint(_POOL_SIZE, ())
    return pool[torch.arange(math.prod(shape), device=pool.device).add(start).remainder(_POOL_SIZE)].view(shape)


def _without_data(module: nn.Module, name: str, parameter: nn.Parameter) -> nn.Parameter | None:
    return None if parameter.is_meta else nn.Parameter(parameter.to("meta"), parameter.requires_grad)
