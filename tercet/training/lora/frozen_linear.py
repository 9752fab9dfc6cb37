"""Runs a frozen linear layer, with or without a LoRA adapter, as one autograd function.

The frozen weight may be stored in 16 bits. It is widened for each product, and the wide copy is never kept.
"""

from typing import Any

import torch
import torch.nn.functional as F
from peft.tuners import lora
from torch import Tensor, nn

ADAPTER = "default"  # PEFT's name for a model's only adapter


class FrozenLinear(nn.Linear):
    """A linear layer that does not learn, and whose weight may have another type than its input."""

    def forward(self, hidden: Tensor) -> Tensor:
        return frozen_linear(hidden, self)


class FusedLoraLinear(lora.Linear):
    """PEFT's layer with one adapter and no dropout. It keeps PEFT's weights and their names."""

    def forward(self, hidden: Tensor) -> Tensor:  # type: ignore[override]
        down: Any = self.lora_A[ADAPTER]
        up: Any = self.lora_B[ADAPTER]
        return frozen_linear(hidden, self.base_layer, down.weight, up.weight * self.scaling[ADAPTER])


def use_frozen_linears(blocks: nn.Module) -> None:
    """Give the fused form to the layers in `blocks` that have an adapter, and to the frozen ones without."""
    adapted = [module for module in blocks.modules() if type(module) is lora.Linear]
    inside_adapted = {inner for module in adapted for inner in module.modules()}
    for layer in adapted:
        layer.__class__ = FusedLoraLinear
    for module in blocks.modules():
        if type(module) is nn.Linear and module not in inside_adapted:
            module.__class__ = FrozenLinear


def frozen_linear(hidden: Tensor, layer: Any, down: Tensor | None = None, up: Tensor | None = None) -> Tensor:
    """Compute x·Wᵀ + b + (x·Aᵀ)·Bᵀ (Hu et al. 2021). A is `down` (rank, in), and B is `up` (out, rank)."""
    device = hidden.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else hidden.dtype
    rows, bias, down, up = (
        None if one is None else one.to(dtype) for one in (hidden.flatten(0, -2), layer.bias, down, up)
    )
    return _FrozenLinear.apply(rows, layer.weight, bias, down, up).unflatten(0, hidden.shape[:-1])


class _FrozenLinear(torch.autograd.Function):
    """Adds the adapter's products in place. Autograd would scale and add tensors as large as the output."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, down: Tensor | None, up: Tensor | None
    ) -> Tensor:
        output = F.linear(rows, weight.to(rows.dtype), bias)
        if down is None or up is None:
            ctx.save_for_backward(weight)
            return output
        low_rank = rows @ down.T
        ctx.save_for_backward(weight, rows, low_rank, down, up)
        return output.addmm_(low_rank, up.T)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        weight, *adapter = ctx.saved_tensors
        d_rows = d_output @ weight.to(d_output.dtype) if ctx.needs_input_grad[0] else None
        if not adapter:
            return d_rows, None, None, None, None
        rows, low_rank, down, up = adapter
        d_low_rank = d_output @ up
        if d_rows is not None:
            d_rows.addmm_(d_low_rank, down)
        return d_rows, None, None, d_low_rank.T @ rows, d_output.T @ low_rank
