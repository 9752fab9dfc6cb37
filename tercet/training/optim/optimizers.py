"""Divides a model's weights among the optimizers."""

import torch
from torch import Tensor

from ...distributed.strategy import Strategy
from ..defaults.hyperparameters import Hyperparameters
from .muon import Muon


def goes_to_muon(name: str, weight: Tensor, optimizer: str) -> bool:
    return optimizer == "muon" and weight.ndim == 2 and ".layers." in f".{name}"


def make_optimizers(strategy: Strategy, hyper: Hyperparameters) -> list[torch.optim.Optimizer]:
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
    groups = [{"params": matrices, "weight_decay": hyper.weight_decay}, {"params": vectors, "weight_decay": 0.0}]
    betas = hyper.adam_beta1, hyper.adam_beta2
    adamw = torch.optim.AdamW(groups, lr=hyper.learning_rate, betas=betas, eps=hyper.adam_epsilon, fused=True)
    if not for_muon:
        return [adamw]
    muon = Muon(
        for_muon,
        hyper.learning_rate,
        hyper.weight_decay,
        dtype=torch.bfloat16 if strategy.runtime.precision == "bf16" else torch.float32,
        map_matrices=strategy.map_matrices,
        processes=strategy.shard.replicas,
        fused=bool(strategy.runtime.fused_kernels) and strategy.accelerator.device.type == "cpu",
    )
    return [adamw, muon]
