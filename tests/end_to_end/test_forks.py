"""Workers are forked from a process that has done the imports, unless a product might not survive that."""

import subprocess

import pytest

from tests.support.cli import ONE_ROUND, causes
from tests.support.needs import need_program

# A step that takes twice as long wherever the library's thread is alive.
MODEL = """
import ctypes, os, time, torch

def model(device):
    with open("starts", "a") as starts:
        print(os.environ.get("NAME", "native"), "fork_server" in open("/proc/self/cmdline").read(), file=starts)
    values, beats = torch.ones(2, 2), getattr(ctypes.CDLL(None), "beats", lambda: 0)

    def step():
        before = beats()
        time.sleep(0.01)
        time.sleep(0.01 * (beats() > before))
        return values @ values

    return step
"""
LIBRARY = """
#include <pthread.h>
#include <unistd.h>
static volatile int count;
int beats(void) { return count; }
static void *beat(void *unused) { for (;;) { usleep(1000); count++; } }
__attribute__((constructor)) static void start(void) { pthread_t thread; pthread_create(&thread, 0, beat, 0); }
"""
FAILS_IN_A_FORK = 'assert "fork_server" not in open("/proc/self/cmdline").read()'


def compare(harness, products):
    """The summary, and by scenario whether its worker was a fork."""
    for name, (variables, keys) in products.items():
        harness.write(f"{name}.toml", f'[ngpu]\nenv = {{ NAME = "{name}"{variables} }}\n{keys}')
    scenarios = ",".join(f"{name}.toml:ngpu" for name in products)
    model = harness.write("model.py", MODEL) + ":model"
    summary = harness.summary("compare", "--scenarios", scenarios, "--models", model, "--device", "cpu", *ONE_ROUND)
    starts = map(str.split, (harness.folder / "starts").read_text().splitlines())
    return summary, {name: is_fork == "True" for name, is_fork in starts}


def test_only_a_product_that_is_known_to_survive_it_is_forked(harness):
    harness.write("fragile.py", FAILS_IN_A_FORK)
    setting, declared = "proof.only_a_setting = true\n", "survives_fork = true\n"
    products = {
        "setting": ("", setting),
        "declined": ("", setting + "survives_fork = false"),
        "preload": (', LD_PRELOAD = "libanl.so.1"', ""),
        "declared": (', LD_PRELOAD = "libanl.so.1"', declared),
        "wrapped": ("", setting + declared + 'prefix = ["env"]'),
        "mistaken": (f', PYTHONPATH = "{harness.folder}"', setting + declared + 'imports = ["fragile"]'),
    }
    summary, is_fork = compare(harness, products)
    assert causes(summary) == {}
    assert is_fork == {name: name in ("native", "setting", "declared") for name in ("native", *products)}
    assert harness.leftovers() == []


def test_a_library_that_starts_a_thread_keeps_it_whatever_its_file_says(harness):
    need_program("gcc")
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", harness.folder / "beat.so"], input=LIBRARY, text=True, check=True
    )
    variables = f', LD_PRELOAD = "{harness.folder}/beat.so"'
    summary, is_fork = compare(harness, {"threaded": (variables, "survives_fork = true")})
    assert is_fork == {"native": True, "threaded": False}
    assert summary["cells"][1]["loss"]["pct"] == pytest.approx(100, abs=20)
