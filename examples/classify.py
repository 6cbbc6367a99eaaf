"""A workload of your own: harness compare --models examples/classify.py:build

Its step copies a batch in and the scores out, as a service does. Inputs that stay on the device flatter remoting.
"""

from collections.abc import Callable

import torch
from torch import nn


def build(device: torch.device, dtype: torch.dtype = torch.float32) -> Callable[[], torch.Tensor]:
    model = nn.Sequential(
        nn.Conv2d(3, 32, kernel_size=3, stride=2),
        nn.ReLU(),
        nn.Conv2d(32, 64, kernel_size=3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )
    model.to(device, dtype).eval()
    images = torch.randint(256, (8, 3, 96, 96), dtype=torch.uint8)

    def step() -> torch.Tensor:
        return model(images.to(device).to(dtype) / 255).softmax(dim=1).cpu()

    return step
