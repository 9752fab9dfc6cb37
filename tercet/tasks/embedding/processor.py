"""Tokenizes the examples of an embedding model, and makes new pairs in each epoch if a row has only one text.

The table has the token ids of all texts of an example, joined, in `input_ids`. `lengths` and `keys` are
(examples, texts). Texts with the same key mean the same. Scored pairs also have `scores`. If the pooling leaves
out the prompts, `unpooled` (examples, texts) has their lengths.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from transformers import PreTrainedModel

from ...data.batching.ragged import Ragged, TokenTable
from ...data.corpus.interfaces import Encoded
from ...data.sources.source import DataCounts
from ...errors import TercetError
from ...metrics.label_metrics import correlation_scores
from ...utils.iteration import chunks
from ..base import Processor
from .losses import EmbeddingLoss, can_share_rows, pack
from .reader import Example
from .vectors import Prompt, Use, tokenize

_MAX_CHECKED_PAIRS = 5000
_CLEAR_CORRELATION = 0.2
_SHORTEST_CROP = 0.5  # as a share of the text


class EmbeddingProcessor(Processor[Example]):
    batch_loss = EmbeddingLoss()

    def encode(self, records: Sequence[Example], validation: bool = False) -> Encoded:
        first = records[0]
        records = with_plain_text_as_pairs(records) if validation else records
        prompts = self._prompts(first, len(records[0].texts))
        texts = [prompt.text + text for record in records for prompt, text in zip(prompts, record.texts, strict=True)]
        ids, counts = tokenize(self.tokenizer, self.config, texts, self.max_length)
        lengths = ids.lengths.reshape(len(records), -1)
        keys = np.array([[_key(record.label or text) for text in record.texts] for record in records])
        table: TokenTable = {
            "input_ids": Ragged.from_lengths(ids.values, lengths.sum(1)),
            "lengths": lengths,
            "keys": keys,
        }
        if records[0].score is not None:
            table["scores"] = np.array([record.score for record in records], np.float32)
        if records[0].label is not None:
            table["is_labelled"] = np.ones(len(records), np.int8)
        if not self.config.sentence_pools_prompt:
            table["unpooled"] = np.tile([prompt.unpooled for prompt in prompts], (len(records), 1))
        return Encoded(table, counts)

    def _prompts(self, record: Example, count: int) -> list[Prompt]:
        """Return the prompts of `count` texts. In matching pairs and triplets, a query looks for documents."""
        if len(record.texts) == 1 or record.score is not None:
            return [self._prompt("any")] * count
        return [self._prompt("query"), *[self._prompt("document")] * (count - 1)]

    def _prompt(self, use: Use) -> Prompt:
        return Prompt.of(self.tokenizer, self.config, use, self.max_length)

    def cache_key(self) -> Any:
        config = self.config
        prompts = config.sentence_prompts, config.sentence_default_prompt, config.sentence_pools_prompt
        return super().cache_key(), config.sentence_lowercase, prompts

    def epoch_view(self, stored: TokenTable, seed: int, epoch: int | None) -> Encoded:
        if np.asarray(stored["lengths"]).shape[1] > 1:
            return Encoded(stored, DataCounts())
        generator = np.random.default_rng([seed, epoch or 0, 1])  # without the 1, it would be that of the batch order
        if "is_labelled" in stored:
            return Encoded(pair_by_label(stored, generator), DataCounts())
        prompt = self._prompt("any")
        return Encoded(pair_by_cropping(stored, prompt.before, prompt.after, generator), DataCounts())

    def collate(self, table: TokenTable, rows: np.ndarray, seed: int, epoch: int) -> dict[str, np.ndarray]:
        packed = pack(texts_of(table, rows), self.tokenizer.pad_token_id or 0, can_share_rows(self.config))
        if "unpooled" in table:
            packed["unpooled"] = np.asarray(table["unpooled"])[rows].flatten()
        return packed | {name: np.asarray(table[name])[rows] for name in ("keys", "scores") if name in table}

    def prepare_model(self, model: PreTrainedModel, table: TokenTable, pretrained: bool) -> None:
        """Check the scores. Give the model mean pooling and vectors of length 1, unless it has a pooling already."""
        if "scores" in table:
            _check_direction(table)
        if model.config.sentence_pooling is None:
            model.config.update({"sentence_pooling": "mean", "sentence_normalize": True})


def _key(text: str) -> int:
    """Hash a text or a label to 64 bits, in the same way in every process. Case and spacing do not count."""
    digest = hashlib.blake2b(" ".join(text.casefold().split()).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _check_direction(table: TokenTable) -> None:
    """Refuse scores that fall as the two texts share more tokens, as distances do. They would turn the model around."""
    scores = np.asarray(table["scores"])
    rows = np.arange(0, len(scores), 1 + len(scores) // _MAX_CHECKED_PAIRS)
    texts = texts_of(table, rows)
    tokens = [set(texts[row].tolist()) for row in range(len(texts))]
    overlaps = [len(first & second) / len(first | second) for first, second in chunks(tokens, 2)]
    correlation = correlation_scores(overlaps, scores[rows].tolist())["spearman"]
    chance = 3 / math.sqrt(len(rows))  # three standard errors
    if correlation < -max(_CLEAR_CORRELATION, chance):
        raise TercetError(
            f"The pairs that share more words have lower scores (Spearman {correlation:.2f}), but a higher score must "
            "mean more similar. If the scores are distances or ranks, put a minus sign before each. If they are right, "
            "give the data as triplets: a text, its match, and a text that does not match."
        )


def with_plain_text_as_pairs(records: Sequence[Example]) -> Sequence[Example]:
    """Make plain text into pairs that can be scored: the first two thirds of a text should find its last two thirds."""
    if len(records[0].texts) > 1 or records[0].label is not None:
        return records
    pairs = []
    for record in records:
        pieces, joint = (words, " ") if len(words := record.texts[0].split()) >= 6 else (list(record.texts[0]), "")
        kept = math.ceil(len(pieces) * 2 / 3)
        pairs.append(record._replace(texts=(joint.join(pieces[:kept]), joint.join(pieces[-kept:]))))
    return pairs


def texts_of(table: TokenTable, rows: np.ndarray | None = None) -> Ragged:
    """Return the texts of the examples, each as a row of its own."""
    joined = table["input_ids"]
    assert isinstance(joined, Ragged)
    chosen = slice(None) if rows is None else rows
    lengths = np.asarray(table["lengths"])[chosen]
    ends = joined.starts[chosen, None] + lengths.cumsum(1)
    return Ragged(joined.values, (ends - lengths).flatten(), ends.flatten())


def pair_by_label(table: TokenTable, generator: np.random.Generator) -> TokenTable:
    """Pair each text with a random other text of its label. The only text of a label is paired with itself."""
    keys = np.asarray(table["keys"])[:, 0]
    order = np.lexsort((generator.random(len(keys)), keys))
    first = np.searchsorted(keys[order], keys[order], "left")
    last = np.searchsorted(keys[order], keys[order], "right") - 1
    places = np.arange(len(keys))
    partners = np.empty_like(order)
    partners[order] = order[np.where(places == last, first, places + 1)]  # each label's texts form a ring
    texts = texts_of(table).select(np.stack([places, partners], axis=1).flatten())
    return _table_of_pairs(texts.flat(), texts.lengths, table)


def pair_by_cropping(table: TokenTable, before: int, after: int, generator: np.random.Generator) -> TokenTable:
    """Pair two random stretches of each text, as Contriever does (Izacard et al. 2022).

    Each stretch keeps the `before` first and the `after` last tokens, which are the prompt and the special tokens.
    """
    texts = texts_of(table).select(np.arange(len(table["keys"])).repeat(2))
    available = (texts.lengths - before - after).clip(min=0)
    kept = np.ceil(available * generator.uniform(_SHORTEST_CROP, 1, len(texts))).astype(np.int64)
    crop_starts = texts.starts + before + generator.integers(available - kept + 1)
    starts = np.stack([texts.starts, crop_starts, texts.ends - after], axis=1)
    ends = np.stack([texts.starts + before, crop_starts + kept, texts.ends], axis=1)
    return _table_of_pairs(Ragged(texts.values, starts.flatten(), ends.flatten()).flat(), before + kept + after, table)


def _table_of_pairs(ids: np.ndarray, text_lengths: np.ndarray, singles: TokenTable) -> TokenTable:
    """Make the table of the pairs. Both texts of a pair have the key and the prompt of their row in `singles`."""
    lengths = text_lengths.reshape(-1, 2)
    shared: TokenTable = {
        name: np.asarray(singles[name]).repeat(2, 1) for name in ("keys", "unpooled") if name in singles
    }
    return {"input_ids": Ragged.from_lengths(ids, lengths.sum(1)), "lengths": lengths, **shared}
