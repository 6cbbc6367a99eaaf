"""Where the built-in product's time goes: python -m tests.benchmarks.builtin_calls [WORKLOAD ...]

Without a workload it times single calls on tiny tensors, and `others` times programs unlike the shipped workloads.
The server runs in this process, so that its share can be told from the client's. With HARNESS_VGPU_SERVER and
HARNESS_VGPU_TOKEN set, that share is the time of sending and waiting.
"""

import functools
import importlib
import json
import os
import subprocess
import sys
import time

import torch
from torch import nn
from torch.nn import functional

from harness.worker.builders import builder_of
from tests.benchmarks.bare_loop import DEVICE, SIZE, workloads

SECONDS = float(os.environ.get("SECONDS_EACH", "1"))
CALLS_A_STEP = 300
CALLS = {
    "neg": lambda x, w, b: x.neg(),
    "x + x": lambda x, w, b: x + x,
    "x * 0.5": lambda x, w, b: x * 0.5,
    "view": lambda x, w, b: x.view(1, 2, 2, 2),
    "x[:, None, :2]": lambda x, w, b: x[:, None, :2],
    "cat": lambda x, w, b: torch.cat((x, x), dim=-1),
    "linear": lambda x, w, b: functional.linear(x, w, b),
    "layer_norm": lambda x, w, b: functional.layer_norm(x, (4,), b, b),
    "dropout": lambda x, w, b: functional.dropout(x, 0.1, False),
    "arange": lambda x, w, b: torch.arange(4, device=x.device),
    "sum, item": lambda x, w, b: x.sum().item(),
    "x[x > 0]": lambda x, w, b: x[x > 0],
}


def repeated(call, device):
    operands = [torch.ones(shape, device=device) for shape in ((1, 2, 4), (4, 4), (4,))]

    def step():
        for _ in range(CALLS_A_STEP):
            call(*operands)

    return step


def generating(device):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=4, n_embd=16, n_head=2, vocab_size=50, bos_token_id=0, eos_token_id=0, pad_token_id=1)
    model, prompt = GPT2LMHeadModel(config).eval().to(device), torch.full((1, 8), 2, device=device)
    return torch.inference_mode(False)(lambda: model.generate(prompt, max_new_tokens=16, min_new_tokens=16))


def training(device):
    features = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    model = nn.Sequential(*features, nn.Linear(36, 16), nn.ReLU(), nn.Linear(16, 4)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images, labels = torch.randn(4, 1, 8, 8), torch.arange(4)

    @torch.inference_mode(False)
    def step():
        optimizer.zero_grad()
        functional.cross_entropy(model(images.to(device)), labels.to(device)).backward()
        optimizer.step()

    return step


def changing_shapes(device):
    model = nn.Sequential(*(nn.TransformerEncoderLayer(16, 2, 16) for _ in range(3))).eval().to(device)
    return lambda: [model(torch.ones(length, 2, 16, device=device)) for length in range(1, 33)]


class TransportClock:
    def __init__(self, transport):
        self.seconds = 0.0
        transport.send, transport.receive = self._timed(transport.send), self._timed(transport.receive)

    def _timed(self, function):
        def timed(*args):
            began = time.perf_counter()
            result = function(*args)
            self.seconds += time.perf_counter() - began
            return result

        return timed


def quick_step(build, device, clock=None):
    """The seconds of the step at the first decile, and those of them that the transport took."""
    step, marker, times = build(device), torch.zeros(1, device=device), []
    with torch.no_grad() if os.environ.get("NO_GRAD") else torch.inference_mode():
        for _ in range(5):
            step()
        end = time.perf_counter() + SECONDS
        while len(times) < 5 or time.perf_counter() < end:
            began, before = time.perf_counter(), clock.seconds if clock else 0
            step()
            marker.item()
            times.append((time.perf_counter() - began, clock.seconds - before if clock else 0))
    return sorted(times)[len(times) // 10]


def compare(builders, calls_a_step=1):
    torch.set_num_threads(1)
    # One process cannot differentiate both natively and on a device that it adds.
    if os.environ.get("ONLY_NATIVE"):
        print(json.dumps({name: quick_step(build, DEVICE)[0] for name, build in builders.items()}))
        return
    native = json.loads(subprocess.check_output(sys.orig_argv, env=os.environ | {"ONLY_NATIVE": "1"}))
    os.environ["HARNESS_VGPU_DEVICE"] = str(DEVICE)
    clock = TransportClock(importlib.import_module("harness.builtin.device").client.session._transport)
    print(f"{'microseconds':18}{'native':>10}{'client':>10}{'server':>10}{'loss':>8}")
    for name, build in builders.items():
        whole, server = quick_step(build, torch.device("vgpu:0"), clock)
        figures = "".join(f"{each * 1e6 / calls_a_step:10.2f}" for each in (native[name], whole - server, server))
        print(f"{name:18}{figures}{whole / native[name] - 1:8.0%}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["others"]:
        compare({"generate": generating, "training": training, "32 shapes": changing_shapes})
    elif names := sys.argv[1:]:
        compare({each.name: lambda device, each=each: builder_of(each, device, SIZE)() for each in workloads(*names)})
    else:
        compare({name: functools.partial(repeated, call) for name, call in CALLS.items()}, CALLS_A_STEP)
