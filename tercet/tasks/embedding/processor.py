"""Tokenizes, batches and scores the examples of an embedding model."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import PreTrainedModel

from ...data.batching.ragged import Ragged, TokenTable, token_lengths
from ...data.corpus.interfaces import Encoded
from ...data.sources.source import DataCounts
from ...errors import TercetError
from ...metrics.label_metrics import correlation_scores
from ...utils.iteration import chunks
from ...utils.logging import logger
from ..base import Metrics, Processor, one_line
from .losses import EmbeddingLoss, can_share_rows, pack, pair_by_cropping, pair_by_label, texts_of
from .reader import Example
from .scoring import score_tfidf, score_vectors
from .vectors import Prompt, Use, embed_ids, tokenize

_MIN_BATCH_EXAMPLES = 4  # the losses compare examples, so a batch of one would teach nothing
_VALIDATION_BATCH_EXAMPLES = 128
_MAX_CHECKED_PAIRS = 5000
_CLEAR_CORRELATION = 0.2
_LOSS = EmbeddingLoss()


@dataclass(frozen=True)
class EmbeddingProcessor(Processor[Example]):
    batch_loss = _LOSS

    # Batches

    def encode(self, records: Sequence[Example], validation: bool = False) -> Encoded:
        first = records[0]
        records = _with_plain_text_as_pairs(records) if validation else records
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

    def plan_epoch(self, table: TokenTable, batch_tokens: int, generator: np.random.Generator) -> list[np.ndarray]:
        """Deal the examples into batches at random. A batch has `batch_tokens` on average."""
        lengths = token_lengths(table)
        count = min(math.ceil(lengths.sum() / batch_tokens), len(lengths) // _MIN_BATCH_EXAMPLES)
        return np.array_split(generator.permutation(len(lengths)), max(1, count))

    def collate(self, table: TokenTable, rows: np.ndarray, seed: int, epoch: int) -> dict[str, np.ndarray]:
        packed = pack(texts_of(table, rows), self.tokenizer.pad_token_id or 0, can_share_rows(self.config))
        if "unpooled" in table:
            packed["unpooled"] = np.asarray(table["unpooled"])[rows].flatten()
        return packed | {name: np.asarray(table[name])[rows] for name in ("keys", "scores") if name in table}

    def count_targets(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {}

    def before_training(self, model: PreTrainedModel, table: TokenTable, pretrained: bool) -> None:
        """Check the scores. Give the model mean pooling and vectors of length 1, unless it has a pooling already."""
        if "scores" in table:
            _check_direction(table)
        if model.config.sentence_pooling is None:
            model.config.update({"sentence_pooling": "mean", "sentence_normalize": True})

    # Scoring

    def evaluate(self, model: PreTrainedModel, records: Sequence[Example], table: TokenTable) -> Metrics:
        features: dict[str, Tensor] = {name: torch.tensor(table[name]) for name in ("keys", "scores") if name in table}
        vectors = features["vectors"] = _embed_once(model, table).unflatten(0, features["keys"].shape)
        count = math.ceil(len(vectors) / _VALIDATION_BATCH_EXAMPLES)
        batches = ({name: rows[first::count] for name, rows in features.items()} for first in range(count))
        loss = fmean(_LOSS.loss(batch).item() for batch in batches)
        examples = _with_plain_text_as_pairs(records)
        own_vectors = vectors[:, : len(examples[0].texts)].flatten(0, 1)  # without the partners of labelled texts
        return {"loss": loss} | score_vectors(examples, F.normalize(own_vectors, dim=-1).numpy())

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Example], table: TokenTable, loss: float
    ) -> Metrics:
        baseline = score_tfidf(_with_plain_text_as_pairs(records))
        if not baseline:
            logger.warning("No two validation texts have the same label, so there is no recall. Give more of them.")
        return {"baselines": {"tfidf": baseline}}

    def samples(self, model: PreTrainedModel, records: Sequence[Example]) -> list[str]:
        """Show the cosine of each record's first two texts, and its score if it has one."""
        lines = []
        for record in records:
            if len(record.texts) > 1:
                first, second = _embed_once(model, self.encode([record]).table)[:2]
                cosine = F.cosine_similarity(first, second, dim=0).item()
                line = f"{one_line(record.texts[0], 40)} | {one_line(record.texts[1], 40)} → {cosine:.2f}"
                lines.append(line if record.score is None else f"{line} (scored {record.score:g})")
        return lines


def _key(text: str) -> int:
    """Hash a text or a label to 64 bits, in the same way in every process. Case and spacing do not count."""
    digest = hashlib.blake2b(" ".join(text.casefold().split()).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _with_plain_text_as_pairs(records: Sequence[Example]) -> Sequence[Example]:
    """Make plain text into pairs that can be scored: the first two thirds of a text should find its last two thirds."""
    if len(records[0].texts) > 1 or records[0].label is not None:
        return records
    pairs = []
    for record in records:
        pieces, joint = (words, " ") if len(words := record.texts[0].split()) >= 6 else (list(record.texts[0]), "")
        kept = math.ceil(len(pieces) * 2 / 3)
        pairs.append(record._replace(texts=(joint.join(pieces[:kept]), joint.join(pieces[-kept:]))))
    return pairs


def _embed_once(model: PreTrainedModel, table: TokenTable) -> Tensor:
    """Embed the texts of a table, and a text that occurs several times only once."""
    texts = texts_of(table)
    first_rows: dict[bytes, int] = {}
    firsts = [first_rows.setdefault(texts[row].tobytes(), row) for row in range(len(texts))]
    different, inverse = np.unique(firsts, return_inverse=True)
    unpooled = np.asarray(table["unpooled"]).flatten()[different] if "unpooled" in table else 0
    return embed_ids(model, texts.select(different), unpooled=unpooled)[inverse]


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
