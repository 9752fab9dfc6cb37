"""Computes the two losses of an embedding model. Both compare the examples of a batch by the cosines of vectors.

Such a batch is a random sample. With one text to a row, more than half of it would be padding, so texts share rows.
"""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...data.batching.ragged import Ragged
from ..batches import Features
from .pooling import pool_sentences

_SCALE = 20.0  # turns cosines into logits: a temperature of 0.05
_MIN_BATCH_EXAMPLES = 4  # a batch of one example would teach nothing


def pack(texts: Ragged, pad_id: int, share_rows: bool) -> dict[str, np.ndarray]:
    """Place the texts in rows as wide as the longest. Without `share_rows`, each text gets a row of its own.

    Returns:
        `input_ids`, `position_ids` and `text_numbers` (rows, width), where padding has the number 0 and the texts
        count from 1. `places` (texts, width) says where each text's tokens are in the flattened rows, and is -1 after
        its end.
    """
    lengths = texts.lengths
    width = int(lengths.max())
    starts = _first_fit(lengths, width) if share_rows else np.arange(len(lengths)) * width
    is_token = np.arange(width) < lengths[:, None]
    places = np.where(is_token, starts[:, None] + np.arange(width), -1)
    numbers, positions = is_token.nonzero()

    def in_rows(values: np.ndarray, padding: int) -> np.ndarray:
        rows = np.full((starts.max() // width + 1, width), padding, np.int64)
        rows.flat[places[is_token]] = values
        return rows

    return {
        "input_ids": in_rows(texts.flat(), pad_id),
        "position_ids": in_rows(positions, 0),
        "text_numbers": in_rows(numbers + 1, 0),
        "places": places,
    }


def _first_fit(lengths: np.ndarray, width: int) -> np.ndarray:
    """Put each text, the longest first, into the first row with room. Returns its start in the flattened rows."""
    used = np.zeros_like(lengths)
    starts = np.zeros_like(lengths)
    for text in np.argsort(-lengths, kind="stable"):
        row = np.argmax(used + lengths[text] <= width)
        starts[text] = row * width + used[row]
        used[row] += lengths[text]
    return starts


def can_share_rows(config: Any) -> bool:
    """Return whether a model can keep the texts of one row apart. Only full attention takes such a mask."""
    return config.attention_pattern == "full"


def embed_packed(encoder: nn.Module, packed: dict[str, Tensor]) -> Tensor:
    """Return a vector for each of the packed texts, (texts, width)."""
    numbers = packed["text_numbers"]
    if can_share_rows(encoder.config):
        output = encoder(packed["input_ids"], position_ids=packed["position_ids"], text_numbers=numbers)
    else:
        output = encoder(packed["input_ids"], attention_mask=numbers > 0)
    places = packed["places"]
    tokens = output.last_hidden_state.flatten(0, 1).index_select(0, places.flatten().clamp(min=0))
    return pool_sentences(tokens.unflatten(0, places.shape), places >= 0, encoder.config, packed.get("unpooled"))


def cosent_loss(vectors: Tensor, scores: Tensor) -> Tensor:
    """Compute CoSENT (Su 2022) for `vectors` (pairs, 2, width): a pair with a higher score should have a higher cosine.

    The loss is log(1 + Σ exp(scale · (cos j - cos i))), over all pairs i and j where i has the higher score.
    """
    logits = _SCALE * F.cosine_similarity(vectors[:, 0], vectors[:, 1], dim=-1)
    differences = (logits[None, :] - logits[:, None]).masked_fill(scores[:, None] <= scores[None, :], -torch.inf)
    return F.pad(differences.flatten(), (1, 0)).logsumexp(0)


def in_batch_loss(vectors: Tensor, keys: Tensor) -> Tensor:
    """Compute InfoNCE: each of an example's first two texts should pick the other one from the texts of the batch.

    Args:
        vectors: (examples, texts, width). An example is an anchor, its positive, and any number of hard negatives.
        keys: (examples, texts). Texts with the same key mean the same, since they are equal or share a label.
    """
    anchors, positives = F.normalize(vectors[:, :2], dim=-1).unbind(1)
    candidates = F.normalize(vectors[:, 1:], dim=-1).transpose(0, 1).flatten(0, 1)  # the positives come first
    forward = _pick_own(anchors @ candidates.T, _is_match(keys[:, :2], keys[:, 1:].T.flatten()))
    backward = _pick_own(positives @ anchors.T, _is_match(keys[:, :2], keys[:, 0]))
    return (forward + backward) / 2


def _is_match(pair_keys: Tensor, candidate_keys: Tensor) -> Tensor:
    """Mark (pairs, candidates) where the candidate is in the pair, or in another pair that shares a text with it."""
    shares_a_text = (pair_keys[:, None, :, None] == pair_keys[None, :, None, :]).flatten(2).any(2)
    holds_candidate = (pair_keys[:, :, None] == candidate_keys).any(1)
    return shares_a_text.float() @ holds_candidate.float() > 0


def _pick_own(cosines: Tensor, is_match: Tensor) -> Tensor:
    """Compute the cross entropy of picking candidate i in row i. The row's other matches are not its negatives."""
    false_negatives = is_match.clone().fill_diagonal_(False)
    logits = (_SCALE * cosines).masked_fill(false_negatives, -torch.inf)
    return F.cross_entropy(logits, torch.arange(len(logits), device=logits.device))


class EmbeddingLoss:
    """Applies CoSENT to a batch that has scores, and in-batch negatives to any other."""

    def plan_batches(self, lengths: np.ndarray, batch_tokens: int, generator: np.random.Generator) -> list[np.ndarray]:
        """Deal the examples into batches at random. A batch has `batch_tokens` on average."""
        count = min(math.ceil(lengths.sum() / batch_tokens), len(lengths) // _MIN_BATCH_EXAMPLES)
        return np.array_split(generator.permutation(len(lengths)), max(1, count))

    def features(self, model: nn.Module, micro_batch: dict[str, Tensor]) -> Features:
        keys = micro_batch["keys"]
        vectors = embed_packed(model, micro_batch).unflatten(0, keys.shape)
        return {"vectors": vectors} | {name: micro_batch[name] for name in ("keys", "scores") if name in micro_batch}

    def loss(self, features: Features) -> Tensor:
        if "scores" in features:
            return cosent_loss(features["vectors"], features["scores"])
        return in_batch_loss(features["vectors"], features["keys"])
