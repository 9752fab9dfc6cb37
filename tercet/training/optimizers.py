"""Divides a model's parameters among the optimizers."""

import torch
from torch import nn

from .muon import Muon
from .options import TrainingOptions


def make_optimizers(model: nn.Module, options: TrainingOptions) -> list[torch.optim.Optimizer]:
    """Muon takes the matrices inside the blocks, if it is chosen. AdamW takes the rest, and decays only matrices."""
    rate, decay = options.learning_rate, options.weight_decay
    beta1, beta2, epsilon = options.adam_beta1, options.adam_beta2, options.adam_epsilon
    assert rate and epsilon and decay is not None and beta1 is not None and beta2 is not None
    hidden, matrices, vectors = [], [], []
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        if parameter.ndim < 2:
            vectors.append(parameter)
        elif options.optimizer == "muon" and ".layers." in name:
            hidden.append(parameter)
        else:
            matrices.append(parameter)
    groups = [{"params": matrices, "weight_decay": decay}, {"params": vectors, "weight_decay": 0.0}]
    adamw = torch.optim.AdamW(groups, lr=rate, betas=(beta1, beta2), eps=epsilon, fused=True)
    dtype = torch.bfloat16 if options.precision == "bf16" else torch.float32
    return [adamw, Muon(hidden, rate, decay, dtype=dtype)] if hidden else [adamw]
