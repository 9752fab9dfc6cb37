"""Measures the least time that a step takes. On a GPU, a small model waits for Python and not for its products."""

import time

import torch

from ..configuration.family_configs import TercetGPTConfig
from ..modeling.models.gpt import TercetGPTForCausalLM
from ..utils.hardware import autocast

_BLOCKS = 4
_STEPS = 8


def seconds_per_block(device: torch.device, precision: str | None) -> float:
    """Time real steps of a model whose arithmetic is negligible, and return the best step's time for each block."""
    shape = {"vocab_size": 64, "hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": _BLOCKS}
    with torch.random.fork_rng([]):
        model = TercetGPTForCausalLM(TercetGPTConfig(**shape, dropout=0.0, attention_dropout=0.0)).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    ids = torch.ones(2, 16, dtype=torch.long, device=device)
    seconds = []
    for _ in range(_STEPS):
        began = time.perf_counter()
        with autocast(device, precision):
            loss = model(ids, labels=ids, loss_only=True).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        seconds.append(time.perf_counter() - began)
    return min(seconds) / _BLOCKS
