"""Computes once what the examples of a batch begin with, such as a system prompt, and skips their padding.

In a GPT a token depends only on the tokens before it, so equal beginnings have equal vectors in every layer. A block's
norms and linear layers therefore run on the distinct tokens alone. Only attention sees the whole batch.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...configuration.parts import BUILT_IN
from ...modeling.attention.visibility import AttentionContext
from ...modeling.backbone.block import Block

_MIN_SAVING = 0.05  # the share of a batch's tokens that repays the copying


@dataclass(frozen=True)
class DistinctTokens:
    kept: Tensor  # (distinct), the place of each distinct token in the flattened batch
    sources: Tensor  # (batch, length), for each token, the distinct token that has its vector

    def pack(self, vectors: Tensor) -> Tensor:
        """Reduce (batch, length, width) to (1, distinct, width)."""
        return vectors.flatten(0, 1).index_select(0, self.kept)[None]

    def unpack(self, vectors: Tensor) -> Tensor:
        return vectors[0].index_select(0, self.sources.flatten()).unflatten(0, self.sources.shape)


def find_distinct_tokens(hidden: Tensor, is_real: Tensor | None) -> DistinctTokens | None:
    """Find each row's real tokens, apart from the beginning that the row shares with the first row.

    Returns None if the examples share too few tokens to save time.
    """
    if is_real is None:
        is_real = hidden.new_ones(hidden.shape[:2], dtype=torch.bool)
    is_equal = (hidden == hidden[:1]).all(-1) & is_real & is_real[:1]
    is_shared = is_equal.cumprod(1).bool()
    is_shared[0] = False
    is_kept = is_real & ~is_shared
    kept = is_kept.flatten().nonzero()[:, 0]
    if len(kept) > (1 - _MIN_SAVING) * is_kept.numel():
        return None
    # A padding token gets the vector of the token before it. Nothing attends to it, and it has no label.
    places = (is_kept.flatten().cumsum(0) - 1).clamp(min=0).view_as(is_kept)
    return DistinctTokens(kept, torch.where(is_shared, places[:1], places))


def share_tokens(model: PreTrainedModel) -> None:
    """Make a GPT's blocks run on distinct tokens. A model stays as it is if a user's part may mix its positions."""
    config = model.config
    has_own_parts = any(getattr(config, field) not in names for field, names in BUILT_IN.items())
    if config.family == "gpt" and not has_own_parts:
        for block in model.base_model.layers:
            _PackingHooks(block)


def _can_pack(context: AttentionContext) -> bool:
    return context.cache is None and context.output_positions is None and not context.need_weights


class _PackingHooks:
    """Packs a block's input and unpacks its output, and does the reverse around attention."""

    def __init__(self, block: Block) -> None:
        self.tokens: DistinctTokens | None = None  # of the pass that the block is in
        attention: Any = block.self_attn
        block.register_forward_pre_hook(self._enter_block)
        attention.register_forward_pre_hook(self._follow_context)
        for projection in (attention.q_proj, attention.k_proj, attention.v_proj):
            projection.register_forward_hook(self._unpack_output)
        attention.o_proj.register_forward_pre_hook(self._pack_input)
        block.register_forward_hook(self._leave_block)

    def _enter_block(self, block: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        hidden, _, context = inputs
        shared = context.visibility.masks  # which all layers of one pass share
        if _can_pack(context) and DistinctTokens not in shared:
            shared[DistinctTokens] = find_distinct_tokens(hidden, context.visibility.padding)
        self._follow_context(block, inputs)
        return self._pack_input(block, inputs)

    def _follow_context(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        """Attention calls this too: gradient checkpointing may run an earlier pass again, without the block's hooks."""
        context = inputs[-1]
        self.tokens = context.visibility.masks[DistinctTokens] if _can_pack(context) else None

    def _leave_block(self, block: nn.Module, inputs: Any, outputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        return (self.tokens.unpack(outputs[0]), *outputs[1:]) if self.tokens else None

    def _pack_input(self, module: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        return (self.tokens.pack(inputs[0]), *inputs[1:]) if self.tokens else None

    def _unpack_output(self, module: nn.Module, inputs: Any, output: Tensor) -> Tensor | None:
        return self.tokens.unpack(output) if self.tokens else None
