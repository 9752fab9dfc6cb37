"""Predicts labels or numbers for texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import MULTI_LABEL, REGRESSION, problem_type_of
from ...configuration.saved_facts import SavedFacts
from ...data.readers.inputs import Inputs, read_text_inputs
from ...data.sources.source import DataCounts, Source
from ...pipelines.chunked import batches_by_length
from ...tokenization.templates import AS_TEXT, overlapping_windows
from ..base import Predictions, Predictor, Processor, Result

Features = dict[str, list[int]]


@dataclass(frozen=True)
class ClassifierFacts(SavedFacts):
    """A classifier that tercet did not train has neither of these."""

    text_pairs: bool | None = None
    tercet_long_texts: str | None = None  # the value of --long_texts in training


class ClassificationPredictor(Predictor[Processor[Any]]):
    def __init__(self, processor: Processor[Any]) -> None:
        super().__init__(processor)
        self.pairs = ClassifierFacts.read(processor.config).text_pairs
        self.texts_per_input = 2 if self.pairs else 1
        fields = result_of(torch.zeros(processor.config.num_labels), processor.config).items()
        self.empty_result = {name: type(value)() if isinstance(value, list | dict) else None for name, value in fields}

    def read_inputs(self, source: Source) -> Inputs:
        return read_text_inputs(source, self.pairs)

    def predict(self, model: PreTrainedModel, inputs: Sequence[Sequence[str]], batch_size: int) -> Predictions:
        logits, counts = logits_of_texts(self.processor, model, inputs, batch_size)
        return Predictions([result_of(row, model.config) for row in logits], counts)

    def columns(self, result: Result) -> Result:
        """Of the scores for all labels, keep only those of the chosen labels."""
        if "labels" in result:
            return {"labels": result["labels"], "scores": [result["scores"][label] for label in result["labels"]]}
        return {name: value for name, value in result.items() if name != "scores"}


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
def logits_of_texts(
    processor: Processor[Any], model: PreTrainedModel, inputs: Sequence[Sequence[str]], batch_size: int = 16
) -> tuple[Tensor, DataCounts]:
    """Return the logits (inputs, labels), each averaged over the input's windows, and the count of the cut inputs."""
    features, counts = encode_for_classifier(processor.tokenizer, model.config, inputs, processor.options.long_texts)
    windows = [window for own in features for window in own]
    logits = torch.empty(len(windows), model.config.num_labels)
    for rows, batch in batches_by_length(windows, batch_size, processor.tokenizer.pad_token_id or 0, model.device):
        logits[list(rows)] = model(**batch).logits.float().cpu()
    return torch.stack([own.mean(0) for own in logits.split(list(map(len, features)))]), counts


def result_of(logits: Tensor, config: TercetConfig) -> Result:
    """Return the result for one input. Its first field is the prediction itself."""
    problem_type = problem_type_of(config)
    if problem_type == REGRESSION:
        return {"score": logits.squeeze().tolist()}
    probabilities = logits.sigmoid() if problem_type == MULTI_LABEL else logits.softmax(0)
    scores = {config.id2label[index]: score for index, score in enumerate(probabilities.tolist())}
    if problem_type == MULTI_LABEL:
        return {"labels": [name for name, score in scores.items() if score > 0.5], "scores": scores}
    best = max(scores, key=scores.__getitem__)
    return {"label": best, "score": scores[best], "scores": scores}
