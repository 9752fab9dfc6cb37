"""Computes the two losses of an embedding model. Both compare the examples of a batch by the cosines of vectors."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..batch_loss import Features
from .packing import embed_packed

_SCALE = 20.0  # turns cosines into logits: a temperature of 0.05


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

    def features(self, model: nn.Module, micro_batch: dict[str, Tensor]) -> Features:
        keys = micro_batch["keys"]
        vectors = embed_packed(model, micro_batch).unflatten(0, keys.shape)
        return {"vectors": vectors} | {name: micro_batch[name] for name in ("keys", "scores") if name in micro_batch}

    def loss(self, features: Features) -> Tensor:
        if "scores" in features:
            return cosent_loss(features["vectors"], features["scores"])
        return in_batch_loss(features["vectors"], features["keys"])
