"""PyTorch's own operator samples must give the native result through the remote GPU, or a clear refusal."""

import contextlib
import itertools
import os
import warnings

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

# OPINFO_SAMPLES=1000 runs every sample.
SAMPLES_PER_OPERATOR = int(os.environ.get("OPINFO_SAMPLES", "6"))
UNDEFINED_VALUES = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
# Their samples read or expose the memory around a view, which no copy to another device keeps.
OUTSIDE_THE_TENSOR = {"as_strided.partial_views", "resize_", "resize_as_"}
# Its tensor of indices must stay on the host, and CPU samples do not show which tensor that is.
HOST_ARGUMENT = {"tensor_split"}
# Sparse results, and operators outside ATen.
REFUSED = ("sparse.", "to_sparse", "nn.functional.linear_cross_entropy.chunked", "jiterator")


@pytest.fixture(autouse=True)
def _unfrozen_generators(monkeypatch):
    """Samples of random operators would ask `vgpu` for its generator's state, even natively, and be left out."""
    monkeypatch.setattr("torch.testing._utils.freeze_rng_state", contextlib.nullcontext)


@pytest.fixture(autouse=True)
def _quick_seeding(monkeypatch):
    """Seeding a backend that is not in use saves a traceback, which takes longer than most samples."""
    for backend in (torch.cuda, torch.xpu, torch.mtia):
        if not backend.is_available():
            monkeypatch.setattr(backend, "manual_seed_all", lambda seed: None)


def run(function, sample, device, native):
    def move(value):
        if isinstance(value, torch.Tensor):
            return value.to(device, copy=True) if value.device == native else value
        is_device = isinstance(value, torch.device | str) and str(value) == str(native)
        return device if is_device else value

    first, args, kwargs = tree_map(move, (sample.input, sample.args, sample.kwargs))
    # Quicker than torch.manual_seed, which would send the server a call even for a native sample.
    torch.default_generator.manual_seed(0)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed_all(0)
    result = function(first, *args, **kwargs)
    return [
        (leaf.stride() if leaf.layout == torch.strided else None, leaf.cpu())
        if isinstance(leaf, torch.Tensor)
        else (None, leaf)
        for leaf in tree_leaves((result, first))
    ]


def disagreement(info, function, sample, vgpu, native):
    try:
        expected = run(function, sample, native, native)
    except Exception:
        return None
    try:
        actual = run(function, sample, vgpu, native)
        for (got_strides, got), (wanted_strides, wanted) in zip(actual, expected, strict=True):
            if not isinstance(wanted, torch.Tensor):
                assert repr(got) == repr(wanted)
                continue
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            assert got_strides == wanted_strides or wanted.numel() <= 1, f"strides {got_strides} != {wanted_strides}"
            # Most are equal, which is far quicker to see.
            is_equal = wanted_strides is not None and wanted.dtype != torch.chalf and torch.equal(got, wanted)
            if not is_equal and info.name not in UNDEFINED_VALUES:
                torch.testing.assert_close(got, wanted, equal_nan=True)
    except Exception as error:
        return "refused" if "the built-in remote GPU does not support" in str(error) else repr(error)[:200]
    return None


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.complex64], ids=str)
def test_operator_samples_match_native(vgpu, native, grad_mode, dtype):
    is_usual = dtype == torch.float32 and torch.is_inference_mode_enabled()
    count = SAMPLES_PER_OPERATOR if is_usual else SAMPLES_PER_OPERATOR // 3
    with torch.inference_mode(False), torch.enable_grad():
        from torch.testing._internal.common_methods_invocations import op_db

    problems, checked = {}, 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for info in op_db:
            if dtype not in info.supported_dtypes(native.type) or info.full_name in OUTSIDE_THE_TENSOR | HOST_ARGUMENT:
                continue
            # Later passes have the same shapes and other values. The second is recorded and replayed, and the
            # third takes the client's shortcut and the server's quick replay.
            for seed in (1, 2, 3):
                torch.manual_seed(seed)
                samples = info.sample_inputs_func(info, str(native), dtype, False)
                for sample in list(itertools.islice(samples, count)):
                    for function in filter(None, (info.op, info.inplace_variant)):
                        checked += 1
                        if problem := disagreement(info, function, sample, vgpu, native):
                            problems[info.full_name] = problem
    print(f"{checked} calls checked")
    assert checked > 2000
    wrong = [f"{name}: {why}" for name, why in problems.items() if why != "refused" or not name.startswith(REFUSED)]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", ["linear", "scaled_dot_product_attention", "multi_head_attention_forward"])
def test_gradients_of_samples_match_native(vgpu, native, name):
    from torch.testing._internal.common_methods_invocations import op_db

    def gradients(sample, device):
        def move(value):
            is_tensor = isinstance(value, torch.Tensor)
            return value.detach().to(device).requires_grad_(value.requires_grad) if is_tensor else value

        first, args, kwargs = inputs = tree_map(move, (sample.input, sample.args, sample.kwargs))
        result = tree_leaves(info.op(first, *args, **kwargs))[0]
        wanted = [each for each in tree_leaves(inputs) if getattr(each, "requires_grad", False)]
        made = torch.autograd.grad(result.sin().sum(), wanted, allow_unused=True, materialize_grads=True)
        return [each.cpu() for each in made]

    (info,) = (each for each in op_db if each.full_name == f"nn.functional.{name}")
    if native.type != "cpu" and name != "linear":
        pytest.skip("the samples use dropout, and the reference runs on the host")
    for _ in range(3):
        for sample in info.sample_inputs("cpu", torch.float64, requires_grad=True):
            torch.testing.assert_close(gradients(sample, vgpu), gradients(sample, "cpu"))
