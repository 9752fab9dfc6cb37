"""Fuses the softmax of a chunk of logits, its loss and its gradient."""

import torch
from torch import Tensor

from ..modeling.losses.linear_cross_entropy import score_chunk
from .library import call


def fused_score_chunk(logits: Tensor, labels: Tensor, smoothing: float, needs_grad: bool) -> tuple[Tensor, Tensor]:
    """Compute `score_chunk` in one pass over the memory."""
    rows, classes = logits.shape
    lowest, highest = map(int, labels.aminmax())
    if logits.dtype not in (torch.float32, torch.bfloat16) or lowest < 0 or highest >= classes:
        return score_chunk(logits, labels, smoothing, needs_grad)  # which refuses such a label
    losses = torch.empty(rows)
    call("cross_entropy", logits, labels.long().contiguous(), losses, rows, classes, float(smoothing), needs_grad)
    return losses.sum(), logits
