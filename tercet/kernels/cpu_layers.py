"""Defines a faster `forward` for each layer of a block, for training on a CPU.

Each `forward` here checks that it computes what the layer's own would, and otherwise calls that one.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..modeling.attention.multi_head import CrossAttention, MultiHeadAttention, SelfAttention
from ..modeling.attention.visibility import AttentionContext, select_positions
from ..modeling.backbone.block import Block
from ..modeling.layers.dropout import Dropout
from ..modeling.layers.feed_forward import FeedForward, GatedFeedForward
from ..modeling.layers.norms import RMSNorm
from ..modeling.losses.loss_terms import is_plain
from .activation import KINDS, activate
from .attention import attend
from .residual_norm import residual_norm

_DTYPES = (torch.float32, torch.bfloat16)


def _product_dtype() -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32


def _can_fuse(module: nn.Module, hidden: Tensor) -> bool:
    return module.training and hidden.is_cpu and hidden.dtype in _DTYPES and _product_dtype() in _DTYPES


def _project(hidden: Tensor, *layers: nn.Linear) -> Tensor:
    """Return the layers' outputs side by side. They take one product, if their weights are the less to copy."""
    has_bias = {layer.bias is not None for layer in layers if is_plain(layer, nn.Linear)}
    if (
        hidden.numel() < hidden.shape[-1] ** 2
        or len(has_bias) != 1
        or not all(is_plain(one, nn.Linear) for one in layers)
    ):
        return torch.cat([layer(hidden) for layer in layers], dim=-1)
    bias = torch.cat([layer.bias for layer in layers]) if True in has_bias else None
    return F.linear(hidden, torch.cat([layer.weight for layer in layers]), bias)


def _is_known_norm(norm: nn.Module) -> bool:
    return is_plain(norm, nn.Identity) or (is_plain(norm, nn.LayerNorm, RMSNorm) and norm.weight is not None)


def _block(
    block: Block, hidden: Tensor, memory: Tensor | None, context: AttentionContext
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    cross_norms = [] if block.cross_attn is None else [block.cross_attn_norm]
    norms = [block.self_attn_norm, *cross_norms, block.mlp_norm]
    is_known = all(map(_is_known_norm, norms)) and is_plain(block.dropout, Dropout)
    if not (_can_fuse(block, hidden) and is_known and hidden.dtype == torch.float32):
        return Block.forward(block, hidden, memory, context)

    # A pre-norm is fused with the residual connection before it, and a post-norm with the one that it follows.
    after = iter([*norms, None] if block.pre_norm else [None, *norms])
    dtype = _product_dtype() if block.pre_norm else torch.float32

    def join(hidden: Tensor, update: Tensor | None) -> tuple[Tensor, Tensor]:
        """Add a sublayer's output. Returns the residual stream, and the next sublayer's input."""
        norm = next(after)
        total, normed = residual_norm(
            hidden, update, block.dropout.p, None if type(norm) is nn.Identity else norm, dtype
        )
        return total if block.pre_norm else normed, normed

    hidden, normed = join(hidden, None)
    update, self_weights = block.self_attn(normed, context)
    hidden, normed = join(hidden, update)
    cross_weights = None
    if block.cross_attn is not None:
        update, cross_weights = block.cross_attn(normed, memory, context)
        hidden, normed = join(hidden, update)
    if context.output_positions is not None:
        hidden, normed = (select_positions(values, context.output_positions) for values in (hidden, normed))
    hidden, _ = join(hidden, block.mlp(normed))
    return hidden, self_weights, cross_weights


def _can_fuse_attention(attention: MultiHeadAttention, hidden: Tensor, context: AttentionContext) -> bool:
    needs_more = context.need_weights or context.cache is not None or context.position_bias is not None
    is_usual = attention.pattern is None and attention.config._attn_implementation != "eager"
    has_usual_norms = all(norm is None or is_plain(norm, RMSNorm) for norm in (attention.q_norm, attention.k_norm))
    return _can_fuse(attention, hidden) and is_usual and has_usual_norms and not needs_more


def _self_attention(
    attention: SelfAttention, hidden: Tensor, context: AttentionContext
) -> tuple[Tensor, Tensor | None]:
    if not _can_fuse_attention(attention, hidden, context) or context.visibility.text_numbers is not None:
        return SelfAttention.forward(attention, hidden, context)
    projected = _project(hidden, attention.q_proj, attention.k_proj, attention.v_proj)
    return attention.o_proj(attend(attention, projected, None, context.visibility, context.rotation)), None


def _cross_attention(
    attention: CrossAttention, hidden: Tensor, memory: Tensor, context: AttentionContext
) -> tuple[Tensor, Tensor | None]:
    if not _can_fuse_attention(attention, hidden, context) or len(memory) != len(hidden):
        return CrossAttention.forward(attention, hidden, memory, context)
    projected_memory = _project(memory, attention.k_proj, attention.v_proj)
    heads = attend(attention, attention.q_proj(hidden), projected_memory, context.memory_visibility, None)
    return attention.o_proj(heads), None


def _feed_forward(mlp: FeedForward, hidden: Tensor) -> Tensor:
    if not (_can_fuse(mlp, hidden) and is_plain(mlp.act, *KINDS) and is_plain(mlp.dropout, Dropout)):
        return type(mlp).forward(mlp, hidden)
    if isinstance(mlp, GatedFeedForward):
        return mlp.down_proj(activate(_project(hidden, mlp.gate_proj, mlp.up_proj), mlp.act, True, mlp.dropout.p))
    return mlp.down_proj(activate(mlp.up_proj(hidden), mlp.act, False, mlp.dropout.p))


FORWARDS: dict[type, Callable[..., Any]] = {
    Block: _block,
    SelfAttention: _self_attention,
    CrossAttention: _cross_attention,
    FeedForward: _feed_forward,
    GatedFeedForward: _feed_forward,
}
