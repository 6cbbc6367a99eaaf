"""Runs each known cost with default settings, for the tests and for tests/benchmarks/known_losses.py."""

from tests.support.cli import SUPPORT

PRELOADED = '[ngpu]\nenv = { HARNESS_TEST_LAYER = "1", LD_PRELOAD = "libanl.so.1" }'
# It shares native's import of torch, where the other has one in every round.
FORKED = '[ngpu]\nenv = { HARNESS_TEST_LAYER = "1" }\nproof.only_a_setting = true'
# The slowest first. A growing cache has no one ratio, but must cost 1 ms more.
TRUE_RATIOS = {"late": 2.0, "growing": None, "limiter": 2.0, "mixed": 17.75 / 14.75, "stall": 1.5}


def cost(name):
    return f"{SUPPORT / 'known_costs.py'}:{name}"


def measure(harness, name, layer=PRELOADED):
    """The time ratio, its interval, and the truth."""
    flags = ("--vgpu", harness.write("layer.toml", layer), "--scenarios", "ngpu", "--device", "cpu")
    native, product = harness.summary("compare", *flags, "--models", cost(name))["cells"]
    ratio, low, high = (1 + product["loss"][key] / 100 for key in ("pct", "low_pct", "high_pct"))
    return ratio, (low, high), TRUE_RATIOS[name] or 1 + 1 / native["times"]["time_ms"]
