"""Attention that looks only to the left, for a BERT."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn

import tercet


@tercet.register_part("attention_pattern", "one_way")
class OneWay(nn.Module):
    def __init__(self, config: Any, layer: int) -> None:
        super().__init__()

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visibility: Any) -> Tensor:
        mask = replace(visibility, causal=True).mask(query.shape[2], key.shape[2], query.device)
        return nn.functional.scaled_dot_product_attention(query, key, value, mask)
