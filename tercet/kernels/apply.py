"""Lends a model's layers the kernels of its device while it trains. Their weights and classes stay as they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

import torch
from torch import nn

from ..modeling.attention.multi_head import CrossAttention, SelfAttention
from .cpu_layers import FORWARDS
from .cross_entropy import fused_score_chunk
from .library import load_library
from .varlen_attention import attend_packed, has_packed_attention


def has_kernels(device: torch.device) -> bool:
    if device.type == "cpu":
        return load_library() is not None
    return device.type == "cuda" and has_packed_attention(device)


@contextmanager
def fused_layers(model: nn.Module, device_type: str = "cpu") -> Iterator[None]:
    """Use the kernels in each layer that has a fused form. Training batches must be padded on the right on a GPU."""
    lent = []
    for name, module in model.named_modules():
        for attribute, value in _fused_attributes(name, module, device_type).items():
            if attribute not in vars(module):  # an offloaded layer, for one, has a `forward` of its own
                vars(module)[attribute] = value
                lent.append((module, attribute))
    try:
        yield
    finally:
        for module, attribute in lent:
            del vars(module)[attribute]


def _fused_attributes(name: str, module: nn.Module, device_type: str) -> dict[str, Any]:
    # FSDP gives each block a subclass, so what counts is the class that defines `forward`.
    layer_class = next(cls for cls in type(module).__mro__ if "forward" in vars(cls))
    if device_type != "cpu":
        return {"attend": MethodType(attend_packed, module)} if layer_class in (SelfAttention, CrossAttention) else {}
    if layer_class in FORWARDS:
        return {"forward": MethodType(FORWARDS[layer_class], module)}
    return {"score_chunk": fused_score_chunk} if name.endswith("lm_head") else {}
