"""Implements Muon (Jordan et al. 2024), which orthogonalizes the momentum, and divides the weights among optimizers."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...distributed.collectives import local_shard
from ...distributed.strategy import Strategy
from ...kernels.comparison import is_close
from ...kernels.orthogonalize import can_orthogonalize, fused_orthogonalize
from ...utils.iteration import chunks
from ...utils.logging import logger
from ..setup.hyperparameters import Hyperparameters

# Each odd quintic brings the range that the one before left as near to 1 as it can (Polar Express, Amsel et al. 2025).
# The three take [0.01, 1] into [0.72, 1.28], which is about as near as the five equal steps of the original Muon.
QUINTICS = ((8.0172, -22.941, 16.6113), (3.6119, -2.6521, 0.5123), (2.661, -1.9451, 0.4357))
_EMBEDDING_RATE_FACTOR = 0.35  # at Muon's rate, AdamW would soon overwrite embeddings that are counted or pretrained


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring the singular values of each of `matrices` (count, rows, columns) near 1, by Newton-Schulz."""
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    tall = x.shape[1] > x.shape[2]
    for step, (a, b, c) in enumerate(QUINTICS):
        gram = x.mT @ x if tall else x @ x.mT
        # ‖XXᵀ‖ bounds the largest singular value more tightly than ‖X‖ did. The margin is for bf16's rounding.
        excess = 1.02 * gram.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12) if step == 0 else None
        gram = gram if excess is None else gram / excess
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        factor = factor if excess is None else factor * excess.rsqrt()
        x = x @ factor if tall else factor @ x
    return x


def _kernel_agrees() -> bool:
    """Return whether the kernel computes what `orthogonalize` does, which an edit may have changed."""
    generator = torch.Generator().manual_seed(0)
    for shape in ((2, 12, 20), (2, 20, 12)):
        matrices = torch.randn(shape, generator=generator)
        if not is_close(fused_orthogonalize(matrices.clone(), QUINTICS), orthogonalize(matrices)):
            logger.warning("Muon's kernel does not compute what `orthogonalize` does. So this run uses the function.")
            return False
    return True


def matrices_at_once(shape: torch.Size, on_cpu: bool) -> int:
    """Return how many matrices one process orthogonalizes together: enough to keep it busy, in bounded memory."""
    return max(1, (2**22 if on_cpu else 2**26) // shape.numel())


class Muon(torch.optim.Optimizer):
    """Applies Muon, scaled to the size of AdamW's updates (Liu et al. 2025), so that one learning rate serves both.

    `torch.optim.Muon` does the same matrix by matrix, and always in bf16, which many CPUs only emulate.
    `map_matrices` is the strategy's method of that name, through which `processes` share the work.
    With `fused`, narrow matrices go through the CPU kernel, in fp32.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        weight_decay: float,
        momentum: float = 0.9,
        dtype: torch.dtype = torch.float32,
        map_matrices: Callable[..., Tensor] = lambda function, matrices, rows: function(matrices),
        processes: int = 1,
        fused: bool = False,
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})
        self.dtype = dtype
        self.map_matrices = map_matrices
        self.processes = processes
        self.fused = fused and _kernel_agrees()

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for shape, weights in by_shape.items():
                for some in chunks(weights, self.processes * matrices_at_once(shape, weights[0].is_cpu)):
                    self._update(some, group)

    def _update(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        shape = weights[0].shape
        shards = list(map(local_shard, weights))
        directions = shards[0].new_empty(len(shards), *shards[0].shape)
        for weight, direction in zip(weights, directions, strict=True):
            self._nesterov(weight, group["momentum"], direction)
        if self.fused and can_orthogonalize(shape):
            updates = self.map_matrices(partial(fused_orthogonalize, quintics=QUINTICS), directions, shape[0])
        else:
            updates = self.map_matrices(orthogonalize, directions.to(self.dtype), shape[0])
        for shard, update in zip(shards, updates, strict=True):
            shard.mul_(1 - group["lr"] * group["weight_decay"])
            shard.add_(update, alpha=-0.2 * max(shape) ** 0.5 * group["lr"])

    def _nesterov(self, weight: Tensor, momentum: float, direction: Tensor) -> None:
        """Update the momentum of `weight`, and write the Nesterov direction into `direction`."""
        assert weight.grad is not None
        if not (state := self.state[weight]):
            state["momentum"] = torch.zeros_like(weight)
        gradient = local_shard(weight.grad)
        torch.lerp(gradient, local_shard(state["momentum"]).lerp_(gradient, 1 - momentum), momentum, out=direction)


def goes_to_muon(name: str, weight: Tensor, optimizer: str) -> bool:
    return optimizer == "muon" and weight.ndim == 2 and ".layers." in f".{name}"


def make_optimizers(strategy: Strategy, hyper: Hyperparameters, is_pretrained: bool) -> list[torch.optim.Optimizer]:
    """Give Muon the matrices inside the blocks, if it is chosen. AdamW gets the rest, and decays only matrices."""
    for_muon, matrices, vectors = [], [], []
    for name, weight in strategy.weights.items():
        if not weight.requires_grad:
            continue
        if weight.ndim < 2:
            vectors.append(weight)
        elif goes_to_muon(name, weight, hyper.optimizer):
            for_muon.append(weight)
        else:
            matrices.append(weight)
    rate_factor = _EMBEDDING_RATE_FACTOR if (hyper.counted_init or is_pretrained) and for_muon else 1.0
    groups = [
        {"params": matrices, "weight_decay": hyper.weight_decay, "rate_factor": rate_factor},
        {"params": vectors, "weight_decay": 0.0},
    ]
    betas = hyper.adam_beta1, hyper.adam_beta2
    adamw = torch.optim.AdamW(groups, lr=hyper.learning_rate, betas=betas, eps=hyper.adam_epsilon, fused=True)
    if not for_muon:
        return [adamw]
    muon = Muon(
        for_muon,
        hyper.learning_rate,
        hyper.weight_decay,
        momentum=hyper.adam_beta1,
        dtype=torch.bfloat16 if strategy.runtime.precision == "bf16" else torch.float32,
        map_matrices=strategy.map_matrices,
        processes=strategy.shard.replicas,
        fused=bool(strategy.runtime.fused_kernels) and strategy.accelerator.device.type == "cpu",
    )
    return [adamw, muon]
