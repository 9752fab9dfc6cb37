"""Entities in texts of any length."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from transformers import BatchEncoding, PreTrainedModel, PreTrainedTokenizerBase

from ...pipelines.chunked import batches_by_length
from ...tokenization.as_text import AS_TEXT
from ...tokenization.boundaries import has_han, overlapping_windows


def tagger_windows(
    tokenizer: PreTrainedTokenizerBase, text: str, length: int
) -> tuple[BatchEncoding, list[tuple[int, int, list[int]]]]:
    """The tokens of `text`, and the windows that cover them: start, end, and ids with `[CLS]` and `[SEP]`."""
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, **AS_TEXT)
    ids = encoded["input_ids"]
    return encoded, [
        (start, end, [tokenizer.cls_token_id, *ids[start:end], tokenizer.sep_token_id])
        for start, end in overlapping_windows(len(ids), length - 2)
    ]


@torch.no_grad()
def find_entities(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, texts: Sequence[str], batch_size: int = 16
) -> list[list[dict[str, Any]]]:
    """For each text its entities, with the keys of the stock pipeline. A token is judged where it has most context."""
    read = [tagger_windows(tokenizer, text, model.config.input_length) for text in texts]
    places = [(number, *window) for number, (_, windows) in enumerate(read) for window in windows]
    features = [{"input_ids": ids} for *_, ids in places]
    # for each token: its distance from the window's edge, the probability of its tag, and the tag
    verdicts = [[(-1, 0.0, "O")] * len(encoded["input_ids"]) for encoded, _ in read]
    for rows, batch in batches_by_length(features, batch_size, tokenizer.pad_token_id or 0, model.device):
        best = model(**batch).logits.float().softmax(-1).max(-1)
        for row, scores, tags in zip(rows, best.values.tolist(), best.indices.tolist(), strict=True):
            number, start, end, _ = places[row]
            for token, score, tag in zip(range(start, end), scores[1:], tags[1:], strict=False):
                verdict = min(token - start, end - 1 - token), score, model.config.id2label[tag]
                verdicts[number][token] = max(verdicts[number][token], verdict)
    return [_group(text, encoded, judged) for text, (encoded, _), judged in zip(texts, read, verdicts, strict=True)]


def _group(text: str, encoded: BatchEncoding, verdicts: list[tuple[int, float, str]]) -> list[dict[str, Any]]:
    """The later pieces of a word follow its first, so that an entity never ends inside a spelled word."""
    entities: list[dict[str, Any]] = []
    is_open, last_word = False, None
    for word, (start, end), (_, score, tag) in zip(
        encoded.word_ids(), encoded["offset_mapping"], verdicts, strict=True
    ):
        kind = tag.removeprefix("B-").removeprefix("I-")
        if word != last_word or has_han(text[max(0, start - 1) : end]):
            continues = is_open and not tag.startswith("B-") and entities[-1]["entity_group"] == kind
            is_open = tag != "O"
            if is_open and not continues:
                entities.append({"entity_group": kind, "score": [], "start": start})
            if is_open:
                entities[-1]["score"].append(score)
        if is_open:
            entities[-1]["end"] = end
        last_word = word
    for entity in entities:
        found = text[entity["start"] : entity["end"]].lstrip()  # some tokenizers count the space before a word
        entity.update(score=fmean(entity["score"]), start=entity["end"] - len(found), word=found)
    return entities
