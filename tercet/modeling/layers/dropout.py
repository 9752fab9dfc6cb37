"""Implements a dropout that draws fewer random bits on a CPU, where drawing them is most of the cost."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Dropout):
    """Decides four elements with each 64-bit draw on a CPU. This rounds the probability to a multiple of 2⁻¹⁶."""

    def forward(self, hidden: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return hidden
        if not hidden.is_cpu or torch.compiler.is_compiling():
            return super().forward(hidden)
        dropped = min(round(self.p * _LEVELS), _LEVELS - 1)
        keep = self.draw(hidden.shape) >= dropped - _LEVELS // 2
        return hidden * keep.to(hidden.dtype).mul_(_LEVELS / (_LEVELS - dropped))

    def draw(self, shape: torch.Size) -> Tensor:
        """Return a uniformly random 16-bit integer for each element."""
        draws = torch.empty((shape.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        return draws.view(torch.int16)[: shape.numel()].view(shape)
