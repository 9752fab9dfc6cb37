"""Gives a GPU's FlashAttention a padded batch as one packed sequence. With a mask, torch takes a slower kernel.

Each row is two sequences, its tokens and then its padding. So nothing is copied, and the host needs no row's length.
"""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from ..modeling.attention.attention_functions import reference_attention
from ..modeling.attention.multi_head import MultiHeadAttention
from ..modeling.attention.visibility import AttentionContext, Visibility
from .attention import is_usual_attention

_MAX_HEAD_DIM = 256


def packed_attention(query: Tensor, key: Tensor, value: Tensor, visibility: Visibility, is_cross: bool) -> Tensor:
    """Compute `reference_attention` for rows that are padded on the right. The outputs of padding mean nothing."""
    from torch.nn.attention.varlen import varlen_attn

    assert visibility.padding is not None
    batch, _, queries, _ = query.shape
    keys = key.shape[2]
    if "offsets" not in visibility.masks:
        lengths = visibility.padding.sum(1)
        key_offsets = _offsets(lengths, keys)
        query_offsets = _offsets(torch.full_like(lengths, queries), queries) if is_cross else key_offsets
        visibility.masks["offsets"] = query_offsets, key_offsets
    query_offsets, key_offsets = visibility.masks["offsets"]
    query, key, value = (heads.to(value.dtype).transpose(1, 2).flatten(0, 1) for heads in (query, key, value))
    window = (-1, 0) if visibility.causal else (-1, -1)
    output = varlen_attn(query, key, value, query_offsets, key_offsets, queries, keys, window_size=window)
    assert isinstance(output, Tensor)
    return output.unflatten(0, (batch, queries)).transpose(1, 2)


def _offsets(lengths: Tensor, width: int) -> Tensor:
    """Return where each row's tokens and each row's padding begin, and the end of the last."""
    return F.pad(torch.stack([lengths, width - lengths], dim=1).flatten().cumsum(0), (1, 0)).int()


def attend_packed(
    module: MultiHeadAttention, query: Tensor, key: Tensor, value: Tensor, context: AttentionContext
) -> tuple[Tensor, None] | None:
    """Compute `MultiHeadAttention.attend_heads` for a batch that has padding."""
    visibility = context.visibility
    has_only_padding = visibility.padding is not None and not visibility.window
    fits_kernel = value.element_size() == 2 and module.head_dim % 8 == 0 and module.head_dim <= _MAX_HEAD_DIM
    if not (is_usual_attention(module, context) and has_only_padding and fits_kernel) or module.dropout:
        return None
    return packed_attention(query, key, value, visibility, module.is_cross), None


@functools.cache
def has_packed_attention(device: torch.device) -> bool:
    """Return whether the kernel runs on this device and agrees with the formula. Older GPUs and builds lack it."""
    try:
        return all(_agrees(device, *case) for case in ((False, False), (True, False), (False, True)))
    except (ImportError, RuntimeError, TypeError):
        return False


def _agrees(device: torch.device, causal: bool, is_cross: bool) -> bool:
    generator = torch.Generator().manual_seed(0)
    queries = 7 if is_cross else 9
    shapes = [(3, 2, length, 32) for length in (queries, 9, 9)]
    inputs = [torch.randn(shape, generator=generator).to(device, torch.float16).requires_grad_() for shape in shapes]
    query, key, value = inputs
    padding = (torch.arange(9) < torch.tensor([[9], [2], [6]])).to(device)
    scored = 1 if is_cross else padding[:, None, :, None]
    with torch.enable_grad():
        outputs = (
            scored * packed_attention(query, key, value, Visibility(causal, padding), is_cross),
            scored * reference_attention(query, key, value, Visibility(causal, padding))[0],
        )
        packed, plain = ((output, *torch.autograd.grad(output.square().sum(), inputs)) for output in outputs)
    return all(torch.allclose(*pair, rtol=0.02, atol=0.05) for pair in zip(packed, plain, strict=True))
