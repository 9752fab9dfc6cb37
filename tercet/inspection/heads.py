"""Scores each attention head: what the head attends to, whether it is stuck, and how much the model needs it."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.heads import (
    BASE,
    CAUSAL_LM,
    MASKED_LM,
    PRETRAINING,
    SEQ2SEQ_LM,
    SINGLE_LABEL,
    head_of,
    problem_type_of,
)
from ..configuration.stock_names import IGNORE_INDEX
from ..modeling.attention.multi_head import MultiHeadAttention
from ..utils.logging import progress_bar
from .trace import ATTENTION_KINDS, Trace

_STUCK = 0.8  # a stuck head gives one position at least this weight, in every text
_UNIFORM = 0.95  # a uniform head has at least this share of the largest possible entropy, in every text
_MASK_EVERY = 5


def find_separators(tokenizer: PreTrainedTokenizerBase, trace: Trace, kind: str) -> np.ndarray:
    """Return, for each key, whether the key is `[SEP]`, the end token or punctuation."""
    ids = trace.inputs["decoder_input_ids" if kind == "decoder" else "input_ids"][0].tolist()
    ends: Collection[int | None] = tokenizer.sep_token_id, tokenizer.eos_token_id
    return np.array(
        [token in ends or bool(re.fullmatch(r"\s*[^\w\s\ufffd]+\s*|\n+", tokenizer.decode([token]))) for token in ids]
    )


def head_scores(
    weights: Sequence[np.ndarray], is_separator: Sequence[np.ndarray], causal: bool, flagged: bool
) -> dict[str, np.ndarray]:
    """Return each score as (layers, heads), averaged over the texts. Both sequences have one array for each text.

    `entropy` is a share of the largest entropy that the visible keys allow. The other scores are the mean weight on
    some keys. Heads are marked as `stuck` or `uniform` only if `flagged` is true.
    """
    by_text = [_scores_for_one_text(*pair, causal) for pair in zip(weights, is_separator, strict=True)]
    stacked = {name: np.stack([scores[name] for scores in by_text]) for name in by_text[0]}
    top_key, peak = stacked.pop("top_key"), stacked.pop("peak")
    from_the_end = top_key - np.array([len(keys) for keys in is_separator])[:, None, None]
    same_position = (top_key == top_key[0]).all(0) | (from_the_end == from_the_end[0]).all(0)
    means = {name: values.mean(0) for name, values in stacked.items()}
    stuck = (peak.min(0) >= _STUCK) & same_position
    uniform = stacked["entropy"].min(0) >= _UNIFORM
    return means | {"stuck": stuck & flagged, "uniform": uniform & flagged}


def _scores_for_one_text(weights: np.ndarray, is_separator: np.ndarray, causal: bool) -> dict[str, np.ndarray]:
    queries, keys = weights.shape[2:]
    skipped = 1 if causal and queries > 1 else 0  # a decoder's first token can attend only to itself
    distance = (np.arange(queries)[:, None] - np.arange(keys))[skipped:]
    weights = weights[:, :, skipped:]
    visible = np.maximum(2, (weights > 0).any(axis=1, keepdims=True).sum(-1))
    by_key = weights.mean(2)
    return {
        "entropy": (-(weights * np.log(weights + 1e-30)).sum(-1) / np.log(visible)).mean(2),
        "previous": (weights * (distance == 1)).sum((2, 3)) / max(1, (distance == 1).sum()),
        "neighbours": (weights * (np.abs(distance) == 1)).sum(3).mean(2),
        "separators": by_key @ is_separator,
        "first": by_key[..., 0],
        "top_key": by_key.argmax(-1),
        "peak": by_key.max(-1),
    }


@dataclass
class LabelFreeLoss:
    """Measures a model on texts that have no labels. The page describes the loss by its `name`."""

    name: str
    measure: Callable[[], float]


def choose_loss(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, traces: Sequence[Trace]) -> LabelFreeLoss:
    """Choose the loss that suits the model's output head."""

    def averaged(name: str, loss_of: Callable[[Trace], Tensor]) -> LabelFreeLoss:
        return LabelFreeLoss(name, lambda: float(np.mean([loss_of(trace).item() for trace in traces])))

    def masked_loss(trace: Trace) -> Tensor:
        ids = trace.inputs["input_ids"]
        chosen = torch.zeros_like(ids, dtype=torch.bool)
        chosen[:, 1:-1:_MASK_EVERY] = True
        inputs = trace.inputs | {"input_ids": ids.masked_fill(chosen, tokenizer.mask_token_id)}
        return model(**inputs, labels=ids.masked_fill(~chosen, IGNORE_INDEX), loss_only=True).loss

    def next_token_loss(trace: Trace) -> Tensor:
        return trace.run(model, labels=trace.inputs["input_ids"]).loss

    output_head = head_of(type(model))
    if output_head in (MASKED_LM, PRETRAINING):
        return averaged("masked", masked_loss)
    if output_head is SEQ2SEQ_LM:
        return averaged("own_output", lambda trace: trace.run(model, labels=trace.output_ids).loss)
    if output_head is CAUSAL_LM:
        return averaged("next_token", next_token_loss)

    original = {id(trace): trace.run(model)[0] for trace in traces}

    def squared_change(trace: Trace) -> Tensor:
        return F.mse_loss(trace.run(model)[0], original[id(trace)])

    def own_answer_loss(trace: Trace) -> Tensor:
        return F.cross_entropy(trace.run(model)[0].flatten(0, -2), original[id(trace)].argmax(-1).flatten())

    if output_head is BASE or problem_type_of(model.config) != SINGLE_LABEL:
        return averaged("squared_change", squared_change)
    return averaged("own_answer", own_answer_loss)


def removal_costs(model: PreTrainedModel, kind: str, loss: LabelFreeLoss) -> np.ndarray:
    """Return how much the loss rises when each head's output is set to zero, as (layers, heads)."""
    layers = [module for name, module in model.named_modules() if re.search(ATTENTION_KINDS[kind][1] + "$", name)]
    costs = np.zeros((len(layers), model.config.num_attention_heads))
    intact = loss.measure()
    all_heads = list(np.ndindex(costs.shape))
    for layer, head in progress_bar(all_heads, terminal_only=True, desc="Removing heads", leave=False, delay=3):
        with _zeroed_head(layers[layer], head):
            costs[layer, head] = loss.measure() - intact
    return costs


@contextmanager
def _zeroed_head(attention: MultiHeadAttention, head: int) -> Iterator[None]:
    def zero_head(module: torch.nn.Module, inputs: tuple[Tensor]) -> Tensor:
        heads = inputs[0].clone()
        heads[..., head * attention.head_dim : (head + 1) * attention.head_dim] = 0
        return heads

    with attention.o_proj.register_forward_pre_hook(zero_head):
        yield
