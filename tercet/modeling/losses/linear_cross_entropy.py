"""Computes the output projection and its cross entropy in one pass, a few rows at a time.

The logits are the largest tensor in a small model's step. Their gradient, softmax(z) - target, follows directly from
them. So each chunk is projected, scored, differentiated and freed while it is still in the processor's cache.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_CPU_LOGITS, _GPU_LOGITS = 2**21, 2**26  # logits in one chunk
_MIN_ROWS = 128  # with fewer rows, most of the time goes into reading the weight


def rows_per_chunk(classes: int, on_cpu: bool) -> int:
    return max(_MIN_ROWS, (_CPU_LOGITS if on_cpu else _GPU_LOGITS) // classes)


def linear_cross_entropy(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor, smoothing: float = 0.0
) -> Tensor:
    """Return the summed cross entropy of the logits `hidden` · `weight`ᵀ + `bias` against `labels`.

    `hidden` is (rows, width), `weight` is (classes, width), and `labels` is (rows,).
    """
    return _LinearCrossEntropy.apply(hidden, weight, bias, labels, smoothing, torch.is_grad_enabled())


class _LinearCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        smoothing: float,
        needs_grad: bool,
    ) -> Tensor:
        classes = len(weight)
        rows = rows_per_chunk(classes, hidden.is_cpu)
        sum_dtype = torch.promote_types(weight.dtype, torch.float32)
        total = hidden.new_zeros((), dtype=sum_dtype)
        if needs_grad:
            d_hidden = torch.empty_like(hidden)
            d_weight = torch.zeros_like(weight, dtype=sum_dtype)
            d_bias = None if bias is None else torch.zeros_like(bias, dtype=sum_dtype)

        for start in range(0, len(hidden), rows):
            inputs = hidden[start : start + rows]
            targets = labels[start : start + rows, None]
            projected = F.linear(inputs, weight, bias)
            # The softmax is taken in place, which on a CPU is three times as fast as torch's kernel.
            logits = projected.to(sum_dtype)
            logits -= logits.amax(1, keepdim=True)
            total -= (1 - smoothing) * logits.gather(1, targets).sum()
            if smoothing:
                total -= smoothing / classes * logits.sum()
            exp_sum = logits.exp_().sum(1, keepdim=True)
            total += exp_sum.log().sum()
            if not needs_grad:
                continue
            d_logits = logits.mul_(1 / exp_sum)
            if smoothing:
                d_logits -= smoothing / classes
            d_logits.scatter_add_(1, targets, d_logits.new_full(targets.shape, smoothing - 1))
            if d_bias is not None:
                d_bias += d_logits.sum(0)
            d_logits = d_logits.to(projected.dtype)
            d_hidden[start : start + rows] = d_logits @ weight
            d_weight += d_logits.T @ inputs

        if needs_grad:
            ctx.save_for_backward(d_hidden, d_weight, d_bias)
        return total

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [None if gradient is None else gradient * d_total for gradient in ctx.saved_tensors]
        return (*gradients, None, None, None)
