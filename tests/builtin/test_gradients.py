"""`linear` and attention have autograd nodes of their own, which must behave as native's do."""

import contextlib
import gc
import itertools
import os
import subprocess
import sys
import textwrap
import weakref

import pytest
import torch
from torch import nn
from torch.nn.functional import linear
from torch.nn.functional import scaled_dot_product_attention as attend
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode


def leaves(device, *shapes):
    return [torch.randn(shape).to(device).requires_grad_() for shape in shapes]


def layer(device):
    return leaves(device, (2, 3, 8), (4, 8), (4,))


def heads(device):
    return leaves(device, *[(2, 2, 16, 8)] * 3)


def gradients(result, inputs, **options):
    wanted = [each for each in inputs if each is not None and each.requires_grad]
    return [result, *torch.autograd.grad(result, wanted, torch.randn(result.shape).to(result.device), **options)]


def multiplies_every_shape(device):
    results = []
    for batch, outputs in itertools.product([(8,), (1, 8), (5, 1), (0, 8), (5, 8), (2, 3, 8), (2, 1, 3, 8)], (1, 4)):
        x, weight, bias = leaves(device, batch, (outputs, batch[-1]), (outputs,))
        results += gradients(linear(x, weight, bias), [x, weight, bias]) + gradients(linear(x, weight), [x, weight])
    return results


def multiplies_other_layouts(device):
    x, weight, bias = inputs = leaves(device, (8, 8, 8), (8, 8), (8,))
    cases = [(x.transpose(0, 1), weight, bias), (x[0].t(), weight, bias), (x, weight.t(), bias), (x, weight, bias[:1])]
    results = [each for case in cases for each in gradients(linear(*case), inputs)]
    results += torch.autograd.grad(linear(*inputs).sum(), inputs) + torch.autograd.grad(linear(*inputs).mT[0, 1, 2], x)
    return results + gradients(linear(weight, weight), [weight])


def freezes_some_operands(device):
    results = []
    for flags in list(itertools.product((True, False), repeat=3))[:-1]:
        inputs = [each.requires_grad_(flag) for each, flag in zip(layer(device), flags, strict=True)]
        results += gradients(linear(*inputs), inputs)
    return results


def writes_to_what_is_not_saved(device):
    x, weight, bias = leaves(device, (2, 3, 8), (8, 8), (8,))
    hidden, shift = x * 2, bias * 2
    hidden += linear(hidden, weight.detach(), shift).relu_()
    shift.zero_()
    return gradients(hidden, [x, bias])


def differentiates_twice(device):
    inputs = layer(device)
    first = torch.autograd.grad(linear(*inputs).tanh().sum(), inputs, create_graph=True)
    return [*first, *torch.autograd.grad(sum(each.square().sum() for each in first), inputs)]


def differentiates_plain_attention_twice(device):
    inputs = heads(device)
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        first = torch.autograd.grad(attend(*inputs).sum(), inputs, create_graph=True)
    return torch.autograd.grad(sum(each.square().sum() for each in first), inputs)


def retains_the_graph_and_calls_hooks(device):
    inputs, seen = leaves(device, (2, 2, 16, 8), (8, 8), (8,)), []
    hidden = linear(*inputs)
    hidden.retain_grad()
    for tensor in (hidden, *inputs):
        tensor.register_hook(lambda gradient: seen.append(gradient) or gradient * 2)
    loss = attend(hidden, hidden, hidden).square().sum()
    loss.backward(retain_graph=True)
    loss.backward()
    return [hidden.grad, *(each.grad for each in inputs), *sorted(seen, key=lambda each: each.shape)]


def replaces_a_weights_data(device):
    inputs = layer(device)
    result = linear(*inputs)
    inputs[1].data = torch.zeros(4, 8, device=device)
    return gradients(result, inputs)


def passes_no_gradient(device):
    class Stop(torch.autograd.Function):
        forward = staticmethod(lambda ctx, tensor: tensor.clone())
        backward = staticmethod(lambda ctx, gradient: None)

    x, weight = leaves(device, (2, 2, 16, 8), (8, 8))
    (Stop.apply(linear(attend(x, x, x), weight)) + x).sum().backward()
    return [x.grad, torch.tensor(weight.grad is None)]


def attends_in_every_way(device):
    inputs, (bias, narrow) = heads(device), leaves(device, (16, 16), (2, 2, 16, 5))
    query, key, value = inputs
    results = []
    for options in ({}, {"is_causal": True, "scale": 0.3}, {"attn_mask": bias.detach()}, {"attn_mask": bias < 1}):
        results += gradients(attend(*inputs, **options), inputs)
    results += gradients(attend(*inputs, bias), [*inputs, bias])
    results += gradients(attend(query, key.detach(), value.detach()), [query])
    results += gradients(attend(query, key[:, :1], value[:, :1], enable_gqa=True), inputs)
    return results + gradients(attend(narrow, narrow, narrow), [narrow])


def attends_without_a_batch(device):
    inputs = leaves(device, *[(2, 16, 8)] * 3)
    return gradients(attend(*inputs), inputs)


def recomputes_a_checkpoint(device):
    def block(x, weight):
        return attend(x, x, linear(x, weight))

    inputs = leaves(device, (2, 2, 16, 8), (8, 8))
    for is_reentrant in (True, False):
        checkpoint(block, *inputs, use_reentrant=is_reentrant, preserve_rng_state=False).square().sum().backward()
    return [each.grad for each in inputs]


def is_watched(device):
    inputs = layer(device)
    with FlopCounterMode(display=False) as counter:
        linear(*inputs).sum().backward()
    result = linear(*inputs).sum()
    with FlopCounterMode(display=False) as later:
        result.backward()
    return [torch.tensor([counter.get_total_flops(), later.get_total_flops()]), *(each.grad for each in inputs)]


@pytest.mark.parametrize(
    "program",
    [
        multiplies_every_shape,
        multiplies_other_layouts,
        freezes_some_operands,
        writes_to_what_is_not_saved,
        differentiates_twice,
        differentiates_plain_attention_twice,
        retains_the_graph_and_calls_hooks,
        replaces_a_weights_data,
        passes_no_gradient,
        attends_in_every_way,
        attends_without_a_batch,
        recomputes_a_checkpoint,
        is_watched,
    ],
)
def test_gradients_are_natives(program, vgpu, native):
    def results(device, seed):
        torch.manual_seed(seed)
        return [each.detach().cpu() for each in program(device)]

    # A process that has added a device can no longer differentiate on CUDA.
    may_be_unfused = program in (attends_without_a_batch, recomputes_a_checkpoint)
    tolerance = 0 if native.type == "cpu" and not may_be_unfused else 2e-3
    for seed in range(4):
        for got, expected in zip(results(vgpu, seed), results("cpu", seed), strict=True):
            # Natively too, a GPU's sums differ from a CPU's by 1e-5 of the largest term.
            scale = max([1, *expected.float().abs().flatten().div(100).tolist()])
            torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance * scale)


def outcome(attempt):
    try:
        attempt()
    except RuntimeError as error:
        return next(each for each in ("inplace operation", "second time", "derivative for") if each in str(error))


@pytest.mark.parametrize(("function", "make"), [(linear, layer), (attend, heads)], ids=["linear", "attention"])
def test_autograd_raises_natives_errors(function, make, vgpu):
    def outcomes(device):
        found = []
        for written in range(4):
            inputs = [each * 1 for each in make(device)]
            result = function(*inputs)
            [*inputs, result][written].mul_(2)
            found.append(outcome(result.sum().backward))
        inputs = make(device)
        loss = function(*inputs).sum()
        first = torch.autograd.grad(loss, inputs, create_graph=True)
        return [*found, *map(outcome, [first[0].sum().backward, loss.backward, loss.backward])]

    for _ in range(3):
        assert outcomes(vgpu) == outcomes("cpu")


def test_replacing_a_saved_inputs_data_is_refused(vgpu):
    inputs = layer(vgpu)
    loss = linear(*inputs).sum()
    inputs[0].data = torch.zeros(2, 3, 8, device=vgpu)
    with pytest.raises(NotImplementedError, match="does not support assigning"):
        loss.backward()


@pytest.mark.parametrize("ending", ["backward", "dropped"])
def test_saved_tensors_are_freed_without_the_garbage_collector(ending, vgpu):
    with contextlib.ExitStack() as stack:
        gc.disable()
        stack.callback(gc.enable)
        for _ in range(4):
            x, weight = leaves(vgpu, (2, 2, 16, 8), (8, 8))
            hidden = attend(x, x, x)
            saved = [weakref.ref(hidden), weakref.ref(hidden.grad_fn.saved_tensors[0])]
            loss = linear(hidden, weight).sum()
            del hidden
            if ending == "backward":
                loss.backward()
            else:
                del loss
            assert [each() for each in saved] == [None, None]


def test_in_one_process_a_step_runs_natives_kernels(native):
    program = """
        import sys, torch
        from torch.nn.functional import linear, scaled_dot_product_attention as attend
        if sys.argv[1] == "vgpu":
            import harness.builtin.device
        torch.manual_seed(0)
        x, weight = (torch.randn(size).to(sys.argv[1]).requires_grad_() for size in ((2, 2, 16, 8), (8, 8)))
        for _ in range(4):
            with torch.autograd.profiler.profile(record_shapes=True) as profile:
                loss = attend(x, x, linear(x, weight)).sum()
                # The server gets to that call only now, and must keep its tensors from these hooks.
                with torch.autograd.graph.saved_tensors_hooks(sys.exit, sys.exit):
                    loss.item()
                loss.backward()
                weight.grad.cpu()
            total = torch.autograd.grad(attend(x, x, x).square().sum(), x)[0].abs().sum().item()
        events = sorted((event.name, event.input_shapes) for event in profile.function_events)
        print(f"{total:.3g}", [each for each in events if each[0].startswith(("aten::mm", "aten::_scaled_dot"))])
    """
    variables = os.environ | {"HARNESS_VGPU_DEVICE": str(native), "HARNESS_VGPU_SERVER": ""}
    remote, own = (
        subprocess.check_output([sys.executable, "-c", textwrap.dedent(program), device], env=variables, text=True)
        for device in ("vgpu", str(native))
    )
    assert "_backward" in own
    assert remote == own
