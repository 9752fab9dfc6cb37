"""Predicts labels or numbers for texts."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import MULTI_LABEL, REGRESSION, problem_type_of
from ...data.sources.counts import DataCounts
from ...pipelines.chunked import batches_by_length
from ...tokenization.as_text import AS_TEXT


def encode_for_classifier(
    tokenizer: PreTrainedTokenizerBase, config: TercetConfig, inputs: Sequence[Sequence[str]]
) -> tuple[list[dict[str, list[int]]], DataCounts]:
    """Tokenize inputs of one text or two. An input that is too long loses its end, and is counted."""
    length = config.input_length
    options = {"return_attention_mask": False, "return_token_type_ids": config.family == "bert", **AS_TEXT}
    features = []
    counts = DataCounts()
    for texts in inputs:
        encoded = tokenizer(*texts, **options)
        if len(encoded["input_ids"]) > length:
            counts.cut[f"texts longer than {length} tokens (--max_seq_length)"] += 1
            encoded = tokenizer(*texts, truncation=True, max_length=length, **options)
        features.append(dict(encoded) if encoded["input_ids"] else {"input_ids": [tokenizer.eos_token_id]})
    return features, counts


@torch.no_grad()
def classify(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, inputs: Sequence[Sequence[str]], batch_size: int = 16
) -> tuple[list[dict[str, Any]], DataCounts]:
    """Return a result for each input, in order, and the count of the inputs that were cut."""
    features, counts = encode_for_classifier(tokenizer, model.config, inputs)
    results = {}
    for rows, batch in batches_by_length(features, batch_size, tokenizer.pad_token_id or 0, model.device):
        for row, logits in zip(rows, model(**batch).logits.float().cpu(), strict=True):
            results[row] = _result_of(logits, model.config)
    return [results[row] for row in range(len(features))], counts


def _result_of(logits: Tensor, config: TercetConfig) -> dict[str, Any]:
    problem_type = problem_type_of(config)
    if problem_type == REGRESSION:
        return {"score": logits.squeeze().tolist()}
    probabilities = logits.sigmoid() if problem_type == MULTI_LABEL else logits.softmax(0)
    scores = {config.id2label[index]: score for index, score in enumerate(probabilities.tolist())}
    if problem_type == MULTI_LABEL:
        return {"labels": [name for name, score in scores.items() if score > 0.5], "scores": scores}
    best = max(scores, key=scores.__getitem__)
    return {"label": best, "score": scores[best], "scores": scores}
