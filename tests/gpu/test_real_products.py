"""Real products, set up rightly and wrongly. Their places come from harness.toml in the repository's root."""

import pytest

from harness.plan.products import PRODUCTS
from tests.support.cli import ONE_ROUND, REPOSITORY, causes

CONFIG = REPOSITORY / "harness.toml"
SCENARIOS = {"mps": "local", "hami": "ngpu", "lupine": "cross-az", "rgpu": "cross-az"}
MISTAKES = {
    "mps-other-pipe": (
        "mps",
        '\nenv = { CUDA_MPS_PIPE_DIRECTORY = "{scratch}"',
        '\nenv = { CUDA_MPS_PIPE_DIRECTORY = "{scratch}/elsewhere"',
        "attribute 133 is 0",
    ),
    "hami-no-library": ("hami", "{home}/libvgpu.so", "{home}/missing/libvgpu.so", "is not mapped"),
    "hami-no-limit": ("hami", "CUDA_DEVICE_MEMORY_LIMIT", "CUDA_DEVICE_MEM_LIMIT", "not the limit of"),
    "lupine-no-shim": (
        "lupine",
        'LD_LIBRARY_PATH = "{home}"\nLD_PRELOAD = "{home}/libcuda.so.1"',
        "",
        "can go around the layer",
    ),
    "rgpu-no-device": ("rgpu", 'device = "rgpu"', "", "do not wait for the server"),
}


def compare(harness, product, text, models):
    config = ["--config", CONFIG] if CONFIG.exists() else []
    if f"ok   product {product}:" not in harness("doctor", "--device", "cpu", *config).stdout:
        pytest.skip(f"{product} is not installed")
    file = harness.write(f"{product}.toml", text)
    return harness.summary(
        "compare", "--vgpu", file, "--scenarios", SCENARIOS[product], "--models", models, *config, *ONE_ROUND
    )


@pytest.mark.parametrize("product", SCENARIOS)
def test_the_shipped_file_passes_its_proofs(harness, product):
    summary = compare(harness, product, (PRODUCTS / f"{product}.toml").read_text(), "basic_gnn_gcn,llama")
    assert causes(summary) == {}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_wrong_set_up_is_bypassed(harness, mistake):
    product, right, wrong, cause = MISTAKES[mistake]
    text = (PRODUCTS / f"{product}.toml").read_text()
    assert right in text
    cell = compare(harness, product, text.replace(right, wrong), "basic_gnn_gin")["cells"][1]
    assert cell["status"] == "bypassed", cell["cause"]
    assert cause in cell["cause"]


def test_lupines_half_precision_fails_with_cublas_message(harness):
    cell = compare(harness, "lupine", (PRODUCTS / "lupine.toml").read_text(), "hf_Bert")["cells"][1]
    assert cell["status"] == "failed"
    assert "CUBLAS" in cell["cause"]
