"""What each head attends to, whether it is stuck, and how much the model needs it."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.heads import SINGLE_LABEL, problem_type_of
from ..modeling.attention.multi_head import MultiHeadAttention
from ..modeling.losses.loss_terms import IGNORE_INDEX
from ..modeling.models.bert import BertWithMaskedLMHead
from .trace import KINDS, Trace

_STUCK, _UNIFORM = 0.8, 0.95  # the weight on one position, and the share of the largest entropy, in every input
_MASK_EVERY = 5


def separators(tokenizer: PreTrainedTokenizerBase, reading: Trace, kind: str) -> np.ndarray:
    """Among the keys: `[SEP]`, the end token, and punctuation."""
    ids = reading.inputs["decoder_input_ids" if kind == "decoder" else "input_ids"][0].tolist()
    ends: Collection[int | None] = tokenizer.sep_token_id, tokenizer.eos_token_id
    return np.array(
        [one in ends or bool(re.fullmatch(r"\s*[^\w\s\ufffd]+\s*|\n+", tokenizer.decode([one]))) for one in ids]
    )


def head_scores(
    weights: Sequence[np.ndarray], marks: Sequence[np.ndarray], causal: bool, flagged: bool
) -> dict[str, np.ndarray]:
    """Each (layers, heads), as a mean over the inputs. `marks` are their separators.

    Entropy is a share of the largest that the visible keys allow. The others are the mean weight on those keys.
    """
    each = [_of_one_input(*pair, causal) for pair in zip(weights, marks, strict=True)]
    every = {name: np.stack([scores[name] for scores in each]) for name in each[0]}
    favourite, peak = every.pop("favourite"), every.pop("peak")
    from_the_end = favourite - np.array([len(one) for one in marks])[:, None, None]
    same_place = (favourite == favourite[0]).all(0) | (from_the_end == from_the_end[0]).all(0)
    flags = {"stuck": (peak.min(0) >= _STUCK) & same_place, "uniform": every["entropy"].min(0) >= _UNIFORM}
    return {name: values.mean(0) for name, values in every.items()} | {name: flags[name] & flagged for name in flags}


def _of_one_input(weights: np.ndarray, marks: np.ndarray, causal: bool) -> dict[str, np.ndarray]:
    queries, keys = weights.shape[2:]
    skipped = int(causal and queries > 1)  # a decoder's first token has no choice
    behind = (np.arange(queries)[:, None] - np.arange(keys))[skipped:]
    weights = weights[:, :, skipped:]
    visible = np.maximum(2, (weights > 0).any(axis=1, keepdims=True).sum(-1))
    by_key = weights.mean(2)
    return {
        "entropy": (-(weights * np.log(weights + 1e-30)).sum(-1) / np.log(visible)).mean(2),
        "previous": (weights * (behind == 1)).sum((2, 3)) / max(1, (behind == 1).sum()),
        "neighbours": (weights * (np.abs(behind) == 1)).sum(3).mean(2),
        "separators": by_key @ marks,
        "first": by_key[..., 0],
        "favourite": by_key.argmax(-1),
        "peak": by_key.max(-1),
    }


@dataclass
class Loss:
    """What a model is judged by without labels."""

    meaning: str
    measure: Callable[[], float]


def loss_on(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, readings: Sequence[Trace]) -> Loss:
    def mean_of(losses: Callable[[Trace], Tensor]) -> Callable[[], float]:
        return lambda: float(np.mean([losses(reading).item() for reading in readings]))

    def masked(reading: Trace) -> Tensor:
        ids = reading.inputs["input_ids"]
        chosen = torch.zeros_like(ids, dtype=torch.bool)
        chosen[:, 1:-1:_MASK_EVERY] = True
        inputs = reading.inputs | {"input_ids": ids.masked_fill(chosen, tokenizer.mask_token_id)}
        return model(**inputs, labels=ids.masked_fill(~chosen, IGNORE_INDEX), loss_only=True).loss

    if isinstance(model, BertWithMaskedLMHead):
        return Loss("the loss on every fifth token, masked", mean_of(masked))
    if model.config.is_encoder_decoder:
        return Loss("the loss on the model's own output", mean_of(lambda one: one.run(model, labels=one.written).loss))
    if model.can_generate():
        return Loss(
            "the loss on the next token", mean_of(lambda one: one.run(model, labels=one.inputs["input_ids"]).loss)
        )
    intact = {id(reading): reading.run(model)[0] for reading in readings}
    if model.base_model is model or problem_type_of(model.config) != SINGLE_LABEL:
        change = mean_of(lambda one: F.mse_loss(one.run(model)[0], intact[id(one)]))
        return Loss("the squared change of the output", change)

    def surprise(reading: Trace) -> Tensor:
        return F.cross_entropy(reading.run(model)[0].flatten(0, -2), intact[id(reading)].argmax(-1).flatten())

    return Loss("the loss on the model's own answer", mean_of(surprise))


def removal_costs(model: PreTrainedModel, kind: str, loss: Loss) -> np.ndarray:
    """(layers, heads): how much the loss rises when that head's output is set to zero."""
    layers = [module for name, module in model.named_modules() if re.search(KINDS[kind][1] + "$", name)]
    costs, intact = np.zeros((len(layers), model.config.num_attention_heads)), loss.measure()
    for layer, head in tqdm(list(np.ndindex(costs.shape)), "Removing heads", leave=False, delay=3, disable=None):
        with _without(layers[layer], head):
            costs[layer, head] = loss.measure() - intact
    return costs


@contextmanager
def _without(attention: MultiHeadAttention, head: int) -> Iterator[None]:
    def silence(module: torch.nn.Module, inputs: tuple[Tensor]) -> Tensor:
        heads = inputs[0].clone()
        heads[..., head * attention.head_dim : (head + 1) * attention.head_dim] = 0
        return heads

    with attention.o_proj.register_forward_pre_hook(silence):
        yield
