"""Divides a model's parameters among the optimizers."""

from typing import Any

import torch
from torch import Tensor

from .muon import Muon
from .options import TrainingOptions
from .parallel.replicated import Replicated


def goes_to_muon(name: str, weight: Tensor, options: TrainingOptions) -> bool:
    return options.optimizer == "muon" and weight.ndim == 2 and ".layers." in f".{name}"


def make_optimizers(layout: Replicated) -> list[torch.optim.Optimizer]:
    """Muon takes the matrices inside the blocks, if it is chosen. AdamW takes the rest, and decays only matrices."""
    options = layout.options
    rate, decay = options.learning_rate, options.weight_decay
    beta1, beta2, epsilon = options.adam_beta1, options.adam_beta2, options.adam_epsilon
    assert rate and epsilon and decay is not None and beta1 is not None and beta2 is not None
    hidden, matrices, vectors = [], [], []
    for name, parameter in layout.weights.items():
        if not parameter.requires_grad:
            continue
        if parameter.ndim < 2:
            vectors.append(parameter)
        elif goes_to_muon(name, parameter, options):
            hidden.append(parameter)
        else:
            matrices.append(parameter)
    groups = [{"params": matrices, "weight_decay": decay}, {"params": vectors, "weight_decay": 0.0}]
    adamw = torch.optim.AdamW(groups, lr=rate, betas=(beta1, beta2), eps=epsilon, fused=True)
    dtype = torch.bfloat16 if options.precision == "bf16" else torch.float32
    sharing: dict[str, Any] = {"shared": layout.orthogonalize, "processes": layout.division.replicas}
    return [adamw, Muon(hidden, rate, decay, dtype=dtype, **sharing)] if hidden else [adamw]
