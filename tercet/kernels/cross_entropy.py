"""Fuses the softmax of a chunk of logits, its loss and its gradient."""

import torch
from torch import Tensor, nn

from .library import DTYPES, call


def fused_score_chunk(
    head: nn.Module, logits: Tensor, labels: Tensor, smoothing: float, needs_grad: bool
) -> tuple[Tensor, Tensor] | None:
    """Compute `score_chunk` in one pass over the memory."""
    rows, classes = logits.shape
    lowest, highest = map(int, labels.aminmax())
    if logits.dtype not in DTYPES or lowest < 0 or highest >= classes:  # the plain form refuses such a label
        return None
    losses = torch.empty(rows)
    call("cross_entropy", logits, labels.long().contiguous(), losses, rows, classes, float(smoothing), needs_grad)
    return losses.sum(), logits
