"""Reduces the vectors of a text's tokens to one vector, as the model's config says."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import PreTrainedModel


def pool_sentences(hidden: Tensor, mask: Tensor, config: Any, unpooled: Tensor | None = None) -> Tensor:
    """Reduce `hidden` (texts, length, width) to (texts, width), in fp32. `mask` is true at the real tokens.

    `unpooled` (texts,) says how many first tokens of each text are left out. The last token always counts.
    """
    hidden = hidden.float()
    if unpooled is not None:
        first = torch.minimum(unpooled, mask.sum(1) - 1)
        mask = mask & (torch.arange(mask.shape[1], device=mask.device) >= first[:, None])
    if config.sentence_pooling == "cls":
        vectors = hidden[torch.arange(hidden.shape[0], device=hidden.device), mask.int().argmax(1)]
    elif config.sentence_pooling == "max":
        vectors = hidden.masked_fill(~mask[..., None], -torch.inf).amax(1)
    else:
        vectors = (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    return F.normalize(vectors, dim=-1) if config.sentence_normalize else vectors


def sentence_vectors(
    encoder: PreTrainedModel, input_ids: Tensor, unpooled: Tensor, attention_mask: Tensor | None = None
) -> tuple[Tensor]:
    hidden = encoder(input_ids, attention_mask=attention_mask).last_hidden_state
    mask = torch.ones_like(input_ids, dtype=torch.bool) if attention_mask is None else attention_mask
    return (pool_sentences(hidden, mask, encoder.config, unpooled),)
