"""Steps whose true loss is known, since they run by the clock. HARNESS_TEST_LAYER stands for a product's cost.

Each cost is a generator of step times, so that a simulated machine can run it too.
"""

import itertools
import os
import time

HAS_LAYER = "HARNESS_TEST_LAYER" in os.environ
IMPORTED = time.monotonic()


def limited(has_layer, age_s, burst_s=3.0):
    """Half the time, after a burst that refills while it is idle."""
    tokens, last = burst_s / 2, 0.0
    while True:
        tokens, last = min(burst_s / 2, tokens + (age_s() - last) / 2) - 0.005, age_s()
        yield 0.005 + has_layer * max(0.0, -2 * tokens)


def late_cost(has_layer, age_s, after_s=8.0):
    while True:
        yield 0.004 if has_layer and age_s() > after_s else 0.002


def stalling(has_layer, age_s, period=50):
    return itertools.cycle([0.004] * (period - 1) + [0.004 + has_layer * period * 0.002])


def mixed_sizes(has_layer, age_s):
    return itertools.cycle([each + 0.003 * has_layer for each in [0.005] * 19 + [0.2]])


def growing_cache(has_layer, age_s):
    return (0.0005 + 2e-6 * number + 0.001 * has_layer for number in itertools.count())


def _spinning(cost):
    def build(device):
        import torch

        values, durations = torch.randn(8, 8).to(device), cost(HAS_LAYER, lambda: time.monotonic() - IMPORTED)

        def step():
            # The product is a part of the step's time, so that the true ratio is exactly the generator's.
            end = time.perf_counter() + next(durations)
            result = values @ values
            while time.perf_counter() < end:
                pass
            return result

        return step

    return build


limiter, late, stall, mixed, growing = map(_spinning, (limited, late_cost, stalling, mixed_sizes, growing_cache))


def lengths(device):
    """64 input lengths in turn. A remote GPU waits once for each shape that it has not seen."""
    import torch
    from torch import nn

    model = nn.Sequential(*(each for _ in range(3) for each in (nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8))))
    batches = itertools.cycle([torch.randn(200 + int(more), 8).to(device) for more in torch.randperm(64)])
    model.to(device)

    def step():
        end = time.perf_counter() + 0.004
        result = model(next(batches))
        while time.perf_counter() < end:
            pass
        return result

    return step
