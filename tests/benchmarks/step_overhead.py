"""What the worker's timing adds to a native step: python -m tests.benchmarks.step_overhead [SECONDS_A_MODEL]

The worker's own code and a bare loop take turns in one process, so that both see the host at the same speed.
"""

import random
import statistics
import sys
import time

import numpy as np
import torch
from scipy import stats

from harness.measure.methods.interleaved import short_turn
from harness.plan.resolve import SEED
from harness.results.records import WorkerId
from harness.rpc.requests import Configure, TakeTurn
from harness.worker.runner import Runner
from tests.benchmarks.bare_loop import DEVICE, SIZE, time_steps, workloads


def paired_ratios(runner, workload, seconds):
    steps, warm_up = short_turn([runner.load(workload.name).step_s], random.Random(0))
    turn = TakeTurn(WorkerId("native"), steps, warm_up_steps=warm_up)
    ratios, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        own = runner.turn(turn).step_ns
        with torch.inference_mode():
            bare = time_steps(runner._step, len(own))
        ratios.append(sum(own) / sum(bare))
    runner.unload()
    return ratios


if __name__ == "__main__":
    torch.set_num_threads(1)
    suite, medians = workloads("suite"), []
    runner = Runner(Configure(str(DEVICE), (), "inference_mode", SIZE, SEED, suite, (), None, None))
    for workload in suite:
        added = 100 * (np.array(paired_ratios(runner, workload, float(sys.argv[1]) if sys.argv[1:] else 3)) - 1)
        low, high = stats.quantile_test(added).confidence_interval()
        medians.append(np.median(added))
        print(f"{workload.name:18} {medians[-1]:+.2f}% [{low:+.2f}, {high:+.2f}] over {len(added)} pairs", flush=True)
    print(f"mean {statistics.fmean(medians):+.2f}%")
