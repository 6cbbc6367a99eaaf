"""A model timed as anyone would by hand, which is the baseline of the other benchmarks."""

import json
import sys
import time
from itertools import pairwise

import torch

from harness.plan.workloads import resolve_workloads
from harness.worker.builders import builder_of

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if ON_GPU else "cpu")
SIZE = "full" if ON_GPU else "small"
# TorchBench's.
WARM_UP_STEPS = 10


def workloads(*names):
    return resolve_workloads(list(names), None, ON_GPU)


def time_steps(step, count):
    """In nanoseconds."""
    synchronize, ends = torch.get_device_module(DEVICE).synchronize, [time.perf_counter_ns()]
    for _ in range(count):
        step()
        synchronize()
        ends.append(time.perf_counter_ns())
    return [after - before for before, after in pairwise(ends)]


if __name__ == "__main__":
    # Loads the model, says so, and takes its steps once it reads a line.
    (workload,) = workloads(sys.argv[1])
    step = builder_of(workload, DEVICE, SIZE)()
    with torch.inference_mode():
        time_steps(step, WARM_UP_STEPS)
        print("ready", flush=True)
        input()
        print(json.dumps(time_steps(step, int(sys.argv[2]))))
