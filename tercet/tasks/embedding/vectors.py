"""Turns texts into vectors with any encoder, as sentence-transformers does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...data.batching.ragged import Ragged, encode_texts
from ...data.batching.sampler import plan_batches
from ...data.sources.counts import DataCounts
from ...errors import TercetError
from ...utils.logging import progress_bar

BATCH_TOKENS = 2048


def check_can_embed(config: Any) -> None:
    """Refuse a model that is no encoder, or whose vectors would differ from those of sentence-transformers."""
    if config.family != "bert":
        raise TercetError(f"Embedding needs a bert model, not a {config.family} model.")
    if config.sentence_unsupported and not config.sentence_pooling:
        raise TercetError(
            f"This sentence-transformers model has {config.sentence_unsupported}, which tercet cannot reproduce. "
            "Run it with sentence-transformers, or train its encoder alone: "
            "tercet train embed --config_overrides sentence_pooling=mean"
        )


def pool_sentences(hidden: Tensor, mask: Tensor, config: Any) -> Tensor:
    """Reduce `hidden` (texts, length, width) to (texts, width), in fp32. `mask` is true at the real tokens."""
    hidden = hidden.float()
    if config.sentence_pooling == "cls":
        vectors = hidden[:, 0]
    elif config.sentence_pooling == "max":
        vectors = hidden.masked_fill(~mask[..., None], -torch.inf).amax(1)
    else:
        vectors = (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    return F.normalize(vectors, dim=-1) if config.sentence_normalize else vectors


def tokenize(
    tokenizer: PreTrainedTokenizerBase, config: Any, texts: Sequence[str], max_length: int
) -> tuple[Ragged, DataCounts]:
    """Tokenize each text on its own. A text that is too long loses its end, and is counted."""
    texts = [text.lower() for text in texts] if config.sentence_lowercase else texts
    ids = encode_texts(tokenizer, texts, truncation=True, max_length=max_length)
    full = [texts[row] for row in np.flatnonzero(ids.lengths == max_length).tolist()]
    counts = DataCounts()
    if cut := int((encode_texts(tokenizer, full, verbose=False).lengths > max_length).sum()):
        counts.cut[f"texts longer than {max_length} tokens (--max_seq_length)"] += cut
    return ids, counts


@torch.no_grad()
def embed_ids(encoder: PreTrainedModel, texts: Ragged, batch_tokens: int = BATCH_TOKENS) -> Tensor:
    """Return the vectors of tokenized texts, (texts, width), in their order and on the CPU."""
    config = encoder.config
    vectors = torch.empty(len(texts), config.hidden_size)
    plan = plan_batches(texts.lengths[:, None], batch_tokens)
    for rows in progress_bar(plan, desc="Embedding", leave=False, delay=5, terminal_only=True):
        batch = texts.select(rows)
        ids = torch.from_numpy(batch.padded(config.pad_token_id or 0)).to(encoder.device)
        mask = torch.from_numpy(np.arange(ids.shape[1]) < batch.lengths[:, None]).to(encoder.device)
        vectors[rows] = pool_sentences(encoder(ids, attention_mask=mask).last_hidden_state, mask, config).cpu()
    return vectors
