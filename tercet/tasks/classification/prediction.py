"""Predicts labels or numbers for texts."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import MULTI_LABEL, REGRESSION, problem_type_of
from ...data.sources.source import DataCounts
from ...pipelines.chunked import batches_by_length
from ...tokenization.as_text import AS_TEXT
from ...tokenization.boundaries import overlapping_windows

LONG_TEXTS_FIELD = "tercet_long_texts"  # in config.json

Features = dict[str, list[int]]


def encode_for_classifier(
    tokenizer: PreTrainedTokenizerBase,
    config: TercetConfig,
    inputs: Sequence[Sequence[str]],
    long_texts: str,
    crop_length: int | None = None,
) -> tuple[list[list[Features]], DataCounts]:
    """Tokenize inputs of one text or two. Each gives one window or, if it is long and `long_texts` says so, several."""
    length = min(config.input_length, crop_length or config.input_length)
    cause = "--max_seq_length" if length == config.input_length else "--crop_length, in training only"
    options = {"return_attention_mask": False, "return_token_type_ids": config.family == "bert", **AS_TEXT}
    features = []
    counts = DataCounts()
    for texts in inputs:
        encoded = dict(tokenizer(*texts, **options))
        if len(encoded["input_ids"]) > length and len(texts) == 1 and long_texts == "windows":
            features.append(_windows(encoded, length))
            continue
        if len(encoded["input_ids"]) > length:
            counts.cut[f"texts longer than {length} tokens ({cause})"] += 1
            if len(texts) == 1 and long_texts == "head_and_tail":
                encoded = {name: ids[: length // 2] + ids[length // 2 - length :] for name, ids in encoded.items()}
            else:
                encoded = dict(tokenizer(*texts, truncation=True, max_length=length, **options))
        features.append([encoded if encoded["input_ids"] else {"input_ids": [tokenizer.eos_token_id]}])
    return features, counts


def _windows(encoded: Features, length: int) -> list[Features]:
    """Cover a text with windows. Each keeps the first and the last token, which are an encoder's special tokens."""
    return [
        {name: [ids[0], *ids[1 + start : 1 + end], ids[-1]] for name, ids in encoded.items()}
        for start, end in overlapping_windows(len(encoded["input_ids"]) - 2, length - 2)
    ]


@torch.no_grad()
def mean_logits(model: PreTrainedModel, features: Sequence[list[Features]], batch_size: int, pad_id: int) -> Tensor:
    """Return the logits of each input, averaged over its windows: (inputs, labels)."""
    windows = [window for own in features for window in own]
    logits = torch.empty(len(windows), model.config.num_labels)
    for rows, batch in batches_by_length(windows, batch_size, pad_id, model.device):
        logits[list(rows)] = model(**batch).logits.float().cpu()
    return torch.stack([own.mean(0) for own in logits.split(list(map(len, features)))])


def result_of(logits: Tensor, config: TercetConfig) -> dict[str, Any]:
    problem_type = problem_type_of(config)
    if problem_type == REGRESSION:
        return {"score": logits.squeeze().tolist()}
    probabilities = logits.sigmoid() if problem_type == MULTI_LABEL else logits.softmax(0)
    scores = {config.id2label[index]: score for index, score in enumerate(probabilities.tolist())}
    if problem_type == MULTI_LABEL:
        return {"labels": [name for name, score in scores.items() if score > 0.5], "scores": scores}
    best = max(scores, key=scores.__getitem__)
    return {"label": best, "score": scores[best], "scores": scores}
