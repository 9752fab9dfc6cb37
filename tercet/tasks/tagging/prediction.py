"""Finds the entities in texts of any length."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import torch
from transformers import BatchEncoding, PreTrainedModel, PreTrainedTokenizerBase

from ...pipelines.chunked import batches_by_length
from ...tokenization.as_text import AS_TEXT
from ...tokenization.boundaries import has_han, overlapping_windows


class _Guess(NamedTuple):
    """One window's guess at a token's tag. The guess with the most context around the token compares as largest."""

    context: int  # the token's distance from the nearer edge of the window
    score: float
    tag: str


def tagger_windows(
    tokenizer: PreTrainedTokenizerBase, text: str, length: int
) -> tuple[BatchEncoding, list[tuple[int, int, list[int]]]]:
    """Tokenize a text, and cover it with windows. Each is its start, its end, and its ids with `[CLS]` and `[SEP]`."""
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
    """Return the entities of each text, with the keys of the stock pipeline."""
    tokenized = [tagger_windows(tokenizer, text, model.config.input_length) for text in texts]
    windows = [(number, *window) for number, (_, own_windows) in enumerate(tokenized) for window in own_windows]
    features = [{"input_ids": ids} for *_, ids in windows]
    guesses = [[_Guess(-1, 0.0, "O")] * len(encoded["input_ids"]) for encoded, _ in tokenized]
    for rows, batch in batches_by_length(features, batch_size, tokenizer.pad_token_id or 0, model.device):
        best = model(**batch).logits.float().softmax(-1).max(-1)
        for row, scores, tags in zip(rows, best.values.tolist(), best.indices.tolist(), strict=True):
            number, start, end, _ = windows[row]
            for token, score, tag in zip(range(start, end), scores[1:], tags[1:], strict=False):
                guess = _Guess(min(token - start, end - 1 - token), score, model.config.id2label[tag])
                guesses[number][token] = max(guesses[number][token], guess)
    return [_group(text, encoded, own) for text, (encoded, _), own in zip(texts, tokenized, guesses, strict=True)]


def _group(text: str, encoded: BatchEncoding, guesses: list[_Guess]) -> list[dict[str, Any]]:
    """Join tagged tokens into entities. A spelled word follows its first token, so no entity ends inside one."""
    entities: list[dict[str, Any]] = []
    in_entity = False
    previous_word = None
    for word, (start, end), guess in zip(encoded.word_ids(), encoded["offset_mapping"], guesses, strict=True):
        entity_type = guess.tag.removeprefix("B-").removeprefix("I-")
        if word != previous_word or has_han(text[max(0, start - 1) : end]):
            continues = in_entity and not guess.tag.startswith("B-") and entities[-1]["entity_group"] == entity_type
            in_entity = guess.tag != "O"
            if in_entity and not continues:
                entities.append({"entity_group": entity_type, "score": [], "start": start})
            if in_entity:
                entities[-1]["score"].append(guess.score)
        if in_entity:
            entities[-1]["end"] = end
        previous_word = word
    for entity in entities:
        found = text[entity["start"] : entity["end"]].lstrip()  # some tokenizers count the space before a word
        entity.update(score=fmean(entity["score"]), start=entity["end"] - len(found), word=found)
    return entities
