"""Maps each value of `hidden_act` to its activation function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


class SquaredReLU(nn.Module):
    """Computes max(x, 0)² (So et al. 2021)."""

    def forward(self, hidden: Tensor) -> Tensor:
        return _SquaredReLU.apply(hidden) if self.training else hidden.relu().square()


class _SquaredReLU(torch.autograd.Function):
    """Computes the gradient 2·max(x, 0) directly. Autograd would need four passes over the block's widest tensor."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor) -> Tensor:
        positive = hidden.relu()
        ctx.save_for_backward(positive)
        return positive * positive

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return (gradient * ctx.saved_tensors[0]).mul_(2)


ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "relu2": SquaredReLU,
    "gelu": nn.GELU,
    "gelu_new": partial(nn.GELU, "tanh"),
    "silu": nn.SiLU,
}
