"""Runs that are larger or other than the suite: python -m tests.benchmarks.scale [CASE...]

Each goes through the Python API in a fresh process. The hub case downloads three models.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import harness
from harness.results.store import load_run

ONE_ROUND = {"time_budget": "1s"}
HUB = ["distilbert/distilgpt2@1x32", "google-t5/t5-small@1x32", "microsoft/resnet-50@1"]
MODEL = """
def model{number}(device):
    layer, inputs = torch.nn.Linear(256, 256).to(device), torch.ones({number} + 1, 256, device=device)
    return lambda: layer(inputs)
"""


def own_models(folder, count):
    (folder / "models.py").write_text("import torch\n" + "".join(MODEL.format(number=each) for each in range(count)))
    return [f"{folder}/models.py:model{number}" for number in range(count)]


CASES = {
    "one": lambda folder: {"models": own_models(folder, 1), **ONE_ROUND},
    "ten": lambda folder: {"models": own_models(folder, 10), **ONE_ROUND},
    "sweep": lambda folder: {"models": own_models(folder, 1), "rtt": [f"{ms}ms" for ms in range(24)], **ONE_ROUND},
    "hub": lambda folder: {"models": [f"hf:{name}" for name in HUB], **ONE_ROUND},
    "long": lambda folder: {"models": own_models(folder, 4), "ci_width": "0%", "time_budget": "5m"},
}


def measure(case):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        began = time.monotonic()
        folder = harness.compare(**CASES[case](Path(scratch)))
        wall_s, usage, run = time.monotonic() - began, resource.getrusage(resource.RUSAGE_SELF), load_run(folder)
        statuses = harness.load(folder).status.value_counts().to_dict()
        saved = sum(path.stat().st_size for path in folder.rglob("*"))
    return (
        f"{case}: {wall_s:.1f} s, {len(run.rounds)} round(s), {statuses}; the controller used "
        f"{usage.ru_utime + usage.ru_stime:.1f} s and {usage.ru_maxrss >> 10} MiB, and saved {saved / 2**20:.1f} MiB"
    )


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for line in pool.map(measure, sys.argv[1:] or CASES):
            print(line, flush=True)
