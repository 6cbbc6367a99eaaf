"""Attention with gradients, as the server runs it. Only there can torch choose the device's fused kernels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend

from harness.builtin import internals

FORWARD, BACKWARD = "attention::forward", "attention::backward"
# A card's flash kernel is given padded copies of other widths.
_WIDTH_MULTIPLE = 8


def _forward(*args: Any, **kwargs: Any) -> list[torch.Tensor]:
    """Gives the result and an empty tensor that holds its autograd node, or nothing unless that is one fused node."""
    if args[0].is_cuda and args[0].shape[-1] % _WIDTH_MULTIPLE:
        return []
    with internals.own_autograd():
        leaves = [each.detach().requires_grad_() for each in args[:3]]
        if (kernel := internals.attention_kernel(*leaves, *args[3:], **kwargs)) == SDPBackend.MATH.value:
            return []
        result = functional.scaled_dot_product_attention(*leaves, *args[3:], **kwargs)
    node: Any = result.grad_fn
    if [id(getattr(source, "variable", None)) for source, _ in node.next_functions[:3]] != list(map(id, leaves)):
        return []
    holder = result.new_empty(0, kernel)
    vars(holder)["node"] = node
    return [result.detach(), holder]


def _backward(holder: torch.Tensor, gradient: torch.Tensor, *inputs: torch.Tensor) -> list[torch.Tensor]:
    """Without autograd's engine, which cannot serve a card in a process that has added a device.

    The results' layouts depend on the inputs' and on the kernel, which is in the holder's shape.
    """
    node = vars(holder)["node"]
    made = node(gradient)
    # Inside the client's process, a thread that is running `autograd.grad` skips every node outside its own graph.
    if made[0] is None:
        with ThreadPoolExecutor(1) as thread:
            made = thread.submit(torch.no_grad()(node), gradient).result()
    return list(made[:3])


FUNCTIONS: dict[str, Callable[..., Any]] = {FORWARD: _forward, BACKWARD: _backward}
