"""The built-in product's waits in a step, beside the model's own on a GPU: python -m tests.benchmarks.round_trips"""

import importlib
import os
import warnings

import torch

from harness.worker.builders import builder_of
from tests.benchmarks.bare_loop import DEVICE, SIZE, workloads


def warm_step(workload, device):
    step = builder_of(workload, torch.device(device), SIZE)()
    with torch.inference_mode():
        step(), step()
    return torch.inference_mode()(step)


def native_waits(workload):
    """As torch counts them, which includes copies from the host."""
    step = warm_step(workload, DEVICE)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        step()
        torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def remote_waits(workload):
    os.environ["HARNESS_VGPU_DEVICE"] = str(DEVICE)
    session = importlib.import_module("harness.builtin.device").client.session
    step, marker = warm_step(workload, "vgpu:0"), torch.zeros(1, device="vgpu:0")
    before = session.round_trips
    step()
    marker.item()
    return session.round_trips - before


if __name__ == "__main__":
    own = {workload: native_waits(workload) for workload in workloads("suite")}
    for workload, waits in own.items():
        print(f"{workload.name:18} natively {waits} + 1, built-in {remote_waits(workload)}", flush=True)
