"""Computes the output projection and its cross entropy in one pass, a few rows at a time.

The logits are the largest tensor in a small model's step. Their gradient, softmax(z) - target, follows directly from
them. So each chunk is projected, scored, differentiated and freed while it is still in the processor's cache.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

ScoreChunk = Callable[[Tensor, Tensor, float, bool], tuple[Tensor, Tensor]]  # `score_chunk`, or a faster form of it

_CPU_LOGITS, _GPU_LOGITS = 2**21, 2**26  # logits in one chunk
_MIN_ROWS = 128  # with fewer rows, most of the time goes into reading the weight


def rows_per_chunk(classes: int, on_cpu: bool) -> int:
    return max(_MIN_ROWS, (_CPU_LOGITS if on_cpu else _GPU_LOGITS) // classes)


def score_chunk(logits: Tensor, labels: Tensor, smoothing: float, needs_grad: bool) -> tuple[Tensor, Tensor]:
    """Return the summed cross entropy of `logits` (rows, classes) and, if needed, their gradient in their place."""
    classes = logits.shape[1]
    targets = labels[:, None]
    # The softmax is taken in place, which on a CPU is three times as fast as torch's kernel.
    scores = logits.to(torch.promote_types(logits.dtype, torch.float32))
    scores -= scores.amax(1, keepdim=True)
    total = (smoothing - 1) * scores.gather(1, targets).sum()
    if smoothing:
        total -= smoothing / classes * scores.sum()
    exp_sum = scores.exp_().sum(1, keepdim=True)
    total += exp_sum.log().sum()
    if not needs_grad:
        return total, logits
    scores *= 1 / exp_sum
    if smoothing:
        scores -= smoothing / classes
    scores.scatter_add_(1, targets, scores.new_full(targets.shape, smoothing - 1))
    return total, scores.to(logits.dtype)


def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    labels: Tensor,
    smoothing: float = 0.0,
    score: ScoreChunk = score_chunk,
) -> Tensor:
    """Return the summed cross entropy of the logits `hidden` · `weight`ᵀ + `bias` against `labels`.

    `hidden` is (rows, width), `weight` is (classes, width), and `labels` is (rows,).
    """
    return _LinearCrossEntropy.apply(hidden, weight, bias, labels, smoothing, score, torch.is_grad_enabled())


class _LinearCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        smoothing: float,
        score: ScoreChunk,
        needs_grad: bool,
    ) -> Tensor:
        rows = rows_per_chunk(len(weight), hidden.is_cpu)
        sum_dtype = torch.promote_types(weight.dtype, torch.float32)
        total = hidden.new_zeros((), dtype=sum_dtype)
        d_hidden = torch.empty_like(hidden) if needs_grad else None
        d_weight, d_bias = (
            torch.zeros_like(tensor, dtype=sum_dtype) if needs_grad and is_trained and tensor is not None else None
            for tensor, is_trained in zip((weight, bias), ctx.needs_input_grad[1:3], strict=True)
        )
        device = hidden.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else hidden.dtype
        weight = weight.to(dtype)  # once for all the chunks
        bias = None if bias is None else bias.to(dtype)

        for start in range(0, len(hidden), rows):
            chunk = slice(start, start + rows)
            inputs = hidden[chunk].to(dtype)
            loss, d_logits = score(F.linear(inputs, weight, bias), labels[chunk], smoothing, needs_grad)
            total += loss
            if d_hidden is not None:
                d_hidden[chunk] = d_logits @ weight
            if d_weight is not None and dtype == sum_dtype:
                d_weight.addmm_(d_logits.T, inputs)
            elif d_weight is not None:
                d_weight += d_logits.T @ inputs
            if d_bias is not None:
                d_bias += d_logits.sum(0, dtype=sum_dtype)

        ctx.save_for_backward(d_hidden, d_weight, d_bias)
        return total

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [None if gradient is None else gradient * d_total for gradient in ctx.saved_tensors]
        return (*gradients, None, None, None, None)
