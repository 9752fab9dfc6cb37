"""Runs Muon's Newton-Schulz steps for the matrices of a narrow model, each within one core's cache."""

import torch
from torch import Tensor

from .library import call

_MAX_WIDTH = 256  # wider matrices leave the cache, and torch's products are then faster


def can_orthogonalize(shape: torch.Size) -> bool:
    return min(shape[-2:]) <= _MAX_WIDTH


def fused_orthogonalize(matrices: Tensor, quintics: tuple[tuple[float, float, float], ...]) -> Tensor:
    """Return the orthogonalized `matrices` (count, rows, columns). The input may be overwritten."""
    matrices = matrices.float().contiguous()
    call("orthogonalize", matrices.flatten(1), *matrices.shape, torch.tensor(quintics).view(3, 3))
    return matrices
