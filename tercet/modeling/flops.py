"""Counts the FLOPs that training takes for each token. This is the one cost model.

A weight costs 2 FLOPs in the forward pass and 4 in the backward pass. Each key that a query sees costs 12 · width,
where the width is that of all heads together.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from torch import nn
from transformers import PreTrainedModel

from ..configuration.heads import MASKED_LM, PRETRAINING, head_of
from .attention.multi_head import MultiHeadAttention
from .backbone.block import Block

FLOPS_PER_WEIGHT = 6
FORWARD_SHARE = 1 / 3


@dataclass(frozen=True)
class TokenFlops:
    embedding: float
    blocks: list[float]
    head: float

    @classmethod
    def of_model(cls, model: PreTrainedModel, length: int) -> Self:
        """Count on a model, which may be on the meta device, for inputs of `length` tokens."""
        width = model.config.hidden_size
        heads_width = model.config.num_attention_heads * model.config.head_dim
        blocks = [module for module in model.modules() if isinstance(module, Block)]

        def flops_of(block: Block) -> float:
            keys = sum(_keys_seen(one, length) for one in block.modules() if isinstance(one, MultiHeadAttention))
            return FLOPS_PER_WEIGHT * _matrix_weights(block) + 12 * heads_width * keys

        head_weights = _matrix_weights(model) - sum(map(_matrix_weights, blocks))
        head = FLOPS_PER_WEIGHT * head_weights * scored_share(model)
        return cls(FLOPS_PER_WEIGHT * width, list(map(flops_of, blocks)), head)

    @classmethod
    def of_shape(cls, shape: Mapping[str, Any]) -> Self:
        """Estimate from the fields of a config, before a model or a length is chosen. Only the matrices count."""
        width = shape["hidden_size"]
        heads_width = shape["head_dim"] * shape["num_attention_heads"] if shape.get("head_dim") else width
        attention = 4 * width * heads_width
        matrices = 3 if shape.get("feed_forward") == "gated" else 2
        feed_forward = matrices * width * (shape.get("intermediate_size") or 4 * width)
        weights = [attention + feed_forward] * shape.get("num_hidden_layers", shape.get("encoder_layers", 0))
        weights += [2 * attention + feed_forward] * shape.get("decoder_layers", 0)
        head = FLOPS_PER_WEIGHT * shape.get("vocab_size", 0) * width
        return cls(0, [FLOPS_PER_WEIGHT * count for count in weights], head)

    @property
    def total(self) -> float:
        return self.embedding + sum(self.blocks) + self.head

    def in_blocks(self, frozen_layers: int = 0) -> float:
        """Return the FLOPs of the blocks alone. The frozen ones need no backward pass."""
        return FORWARD_SHARE * sum(self.blocks[:frozen_layers]) + sum(self.blocks[frozen_layers:])

    def in_stage(self, layers: range) -> float:
        """Return the FLOPs of a pipeline stage. The first stage also has the embedding, and the last one the head."""
        embedding = self.embedding if layers.start == 0 else 0
        head = self.head if layers.stop == len(self.blocks) else 0
        return sum(self.blocks[layers.start : layers.stop]) + embedding + head


def scored_share(model: PreTrainedModel) -> float:
    """Return the share of the positions that reach the head: only the masked ones, in BERT's pretraining."""
    return 0.15 if head_of(type(model)) in (MASKED_LM, PRETRAINING) else 1.0


def _keys_seen(attention: MultiHeadAttention, length: int) -> float:
    """Return how many keys one query sees on average."""
    config = attention.config
    if attention.uses_lsh:
        return config.lsh_rounds * min(length, 2 * config.lsh_chunk_length)
    if attention.is_cross or config.position_encoding == "relative":  # the bias takes dense attention
        return length
    sides = 1 if attention.is_causal else 2
    return min(sides * length / 2, sides * (config.window_of(attention.layer_idx) or length) + config.global_tokens)


def _matrix_weights(module: nn.Module) -> int:
    return sum(math.prod(linear.weight.shape) for linear in module.modules() if isinstance(linear, nn.Linear))
