"""Small workloads with known step times. Each step calls torch.relu once, which the test layers wrap."""

import itertools
import os
import threading
import time
from pathlib import Path

import torch

STEP_S = 0.004


def _of_width(width, device):
    values = torch.randn(width).to(device)

    def step():
        deadline = time.perf_counter() + STEP_S
        while time.perf_counter() < deadline:
            pass
        return torch.relu(values)

    return step


def steady(device):
    return _of_width(64, device)


def second(device):
    return _of_width(32, device)


def fragile(device):
    """The layers that break pick on this width."""
    return _of_width(13, device)


def counting(device):
    total = torch.zeros(8, device=device)
    return lambda: torch.relu(total.add_(1))


def unsteady(device):
    """Like atomics on a GPU, it differs a little from run to run whatever the seed."""
    values = torch.randn(64, device=device)
    return lambda: torch.relu(values + torch.tensor(list(os.urandom(64)), device=device) / 255 * 0.02)


def switches_batch(device):
    values, calls = torch.randn(64).to(device), itertools.count()
    return lambda: values + next(calls) // 4 % 2


def sets_the_default_device(device):
    torch.set_default_device(device)
    return lambda: torch.ones(4) * 2


def ignores_its_device(device):
    model, inputs = torch.nn.Linear(4, 4), torch.ones(4)
    return lambda: model(inputs).to(device)


def compiled(device):
    model, inputs = torch.compile(torch.nn.Linear(4, 4).to(device), backend="eager"), torch.ones(4).to(device)
    return lambda: model(inputs)


def returns_nothing(device):
    return lambda: None


def broken(device):
    raise ValueError("no such checkpoint")


def reads_its_environment(device):
    return lambda: torch.tensor(float("TEST_ONLY_FOR_OTHERS" in os.environ), device=device)


def too_big_to_share(device):
    """A file stands in for the card's memory, which holds one copy of this model."""

    class Memory:
        def __init__(self):
            try:
                Path("card").mkdir()
            except FileExistsError:
                raise torch.OutOfMemoryError("CUDA out of memory.") from None
            self.held = True

        def __del__(self):
            if hasattr(self, "held"):
                Path("card").rmdir()

    memory, step = Memory(), _of_width(64, device)
    return lambda: memory and step()


def labels(device):
    """The label is wrong on any other device than native's CPU."""
    values = torch.randn(8)
    return lambda: {"label": "yes" if device.type == "cpu" else "no", "score": values.to(device).sum().item()}


def text(device):
    values = torch.arange(8)
    return lambda: " ".join(map(str, torch.relu(values.to(device)).tolist()))


def gives_an_array(device):
    values = torch.randn(8)
    return lambda: torch.relu(values.to(device)).cpu().numpy()


def reads_and_goes_on(device):
    values = torch.randn(8).to(device)
    return lambda: (values.sum().item(), values.neg_(), values.neg_())[0]


def leaves_a_thread(device):
    def prepare():
        while True:
            sum(range(20_000))

    threading.Thread(target=prepare, daemon=True).start()
    torch.set_num_threads(2)
    return steady(device)


def sees_its_process(device):
    """Fails where an earlier row has left a mark."""
    assert (threading.active_count(), torch.get_num_threads(), torch.get_default_dtype()) == (1, 1, torch.float32)
    return steady(device)
