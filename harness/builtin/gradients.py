"""One autograd node each for `linear` and attention, which autograd would take apart into dozens of operators.

Each saves the tensors that native's nodes save, so torch itself frees them and notices writes to them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import linear

from harness.builtin import attention, internals
from harness.builtin.client import Client
from harness.builtin.operators import find_operator
from harness.builtin.shortcuts import Shortcuts
from harness.builtin.tensor import RemoteTensor
from harness.builtin.values import UnsupportedError


class Gradients:
    def __init__(self, client: Client, shortcuts: Shortcuts) -> None:
        self._client, self._call = client, shortcuts.call
        shortcuts.allow(_linear_gradients)
        # By operator. Each gives None for a call that has to be taken apart.
        self.nodes: dict[str, Callable[..., Any]] = {
            "aten::linear": self._linear,
            "aten::scaled_dot_product_attention": self._attend,
        }

    def _linear(self, batch: Any, weight: Any, bias: Any = None) -> Any:
        """Other layouts, shapes and types are natively copied, or multiplied in another order."""
        if not (_is_plain(batch) and _is_plain(weight) and batch.ndim > 1 and weight.ndim == 2):
            return None
        if bias is not None and not (_is_plain(bias) and bias.shape == weight.shape[:1]):
            return None
        return _apply_linear(batch, weight, bias, self._call)

    def _attend(self, *args: Any, **kwargs: Any) -> Any:
        mask = args[3] if len(args) > 3 else None
        if any(type(each) is not RemoteTensor for each in args[:3]):
            return None
        if mask is not None and (type(mask) is not RemoteTensor or mask.requires_grad):
            return None
        made = self._client.run(find_operator(attention.FORWARD), args, kwargs)
        # A boolean mask is converted, and it is the copy that is saved.
        saved_mask = mask if mask is not None and mask.is_floating_point() else None
        return _apply_attention(*args[:3], saved_mask, made, self._client) if made else None


def _is_plain(tensor: Any) -> bool:
    return type(tensor) is RemoteTensor and tensor._handle.blueprint.is_plain


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, batch: Any, weight: Any, bias: Any, call: Any) -> Any:
        for_batch, for_weight, *_ = ctx.needs_input_grad
        ctx.save_for_backward(batch if for_weight else None, weight if for_batch else None)
        ctx.set_materialize_grads(False)
        ctx.call, ctx.batch_number, ctx.weight_handle = call, batch._handle.number, weight._handle
        return call(linear, (), (batch, weight, bias))

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        (batch, weight), (for_batch, for_weight, for_bias, _) = ctx.saved_tensors, ctx.needs_input_grad
        if gradient is None:
            return None, None, None, None
        # Native's nodes save views, which keep the data that an assignment to `.data` has since replaced.
        is_replaced = for_batch and weight._handle is not ctx.weight_handle
        if (is_replaced and torch.is_grad_enabled()) or (for_weight and batch._handle.number != ctx.batch_number):
            raise UnsupportedError("assigning to .data of a tensor that linear has saved")
        if is_replaced:
            weight = ctx.weight_handle.borrow()
        operands = gradient, weight if for_batch else None, batch if for_weight else None, for_bias
        made = ctx.call(_linear_gradients, (), operands)
        return (
            made[0] if for_batch else None,
            made[for_batch] if for_weight else None,
            made[-1] if for_bias else None,
            None,
        )


def _linear_gradients(gradient: Any, weight: Any, batch: Any, has_bias: bool) -> list[torch.Tensor]:
    """The kernels of native's nodes for `addmm`."""
    rows = gradient.reshape(-1, gradient.shape[-1])
    made = [] if weight is None else [rows.mm(weight).view(*gradient.shape[:-1], -1)]
    if batch is not None:
        made.append(rows.t().mm(batch.view(-1, batch.shape[-1])))
    return [*made, rows.sum(0)] if has_bias else made


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Any, key: Any, value: Any, mask: Any, made: list[Any], client: Client) -> Any:
        result, holder = made
        ctx.save_for_backward(holder, query, key, value, mask, result)
        ctx.set_materialize_grads(False)
        ctx.client = client
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> Any:
        if gradient is None:
            return (None,) * 6
        holder, *inputs, _, _ = ctx.saved_tensors
        return *_apply_attention_backward(ctx.client, holder, gradient, *inputs), None, None, None


class AttentionBackward(torch.autograd.Function):
    """Natively too, the fused kernels' gradients cannot be differentiated again."""

    @staticmethod
    def forward(ctx: Any, client: Client, holder: Any, gradient: Any, *inputs: Any) -> Any:
        return tuple(client.run(find_operator(attention.BACKWARD), (holder, gradient, *inputs), {}))

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError("derivative for the backward of fused attention is not implemented")


_apply_linear, _apply_attention, _apply_attention_backward = map(
    internals.quick_apply, (Linear, Attention, AttentionBackward)
)
