"""Checks the examples of an embedding model, and scores its vectors. TF-IDF's vectors are scored in the same way."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...data.batching.ragged import TokenTable
from ...data.corpus.interfaces import RecordPass, RecordView
from ...data.corpus.run_sources import Split
from ...data.corpus.scan import CorpusScan
from ...errors import TercetError
from ...metrics.label_metrics import correlation_scores, first_match_rank, retrieval_scores, tfidf_vectorizer
from ...options.fields import without_none
from ...utils.iteration import chunks
from ...utils.logging import logger
from ..base import Evaluator, Processor, Sample, Survey, Task, one_line, read_each
from ..needs import EarlierModel, Metrics, ModelNeeds, Tuning, Validation
from ..torch_engine import TorchEngine
from . import ENCODER, SPEC
from .processor import EmbeddingProcessor, texts_of, with_plain_text_as_pairs
from .reader import Example, read_examples
from .vectors import check_can_embed, embed_ids

_BATCH_EXAMPLES = 128  # that the validation loss compares
_QUERIES_AT_ONCE = 256


class EmbeddingEvaluator(Evaluator[EmbeddingProcessor]):
    """The outputs are a vector of length 1 for each text of each example."""

    primary_metrics = ("spearman", "recall_at_1")

    def validate(self, model: PreTrainedModel, records: Sequence[Example], table: TokenTable) -> Validation:
        features: dict[str, Tensor] = {name: torch.tensor(table[name]) for name in ("keys", "scores") if name in table}
        vectors = features["vectors"] = _embed_once(model, table).unflatten(0, features["keys"].shape)
        count = math.ceil(len(vectors) / _BATCH_EXAMPLES)
        batches = ({name: rows[first::count] for name, rows in features.items()} for first in range(count))
        loss = fmean(self.processor.batch_loss.loss(batch).item() for batch in batches)
        examples = with_plain_text_as_pairs(records)
        own_vectors = vectors[:, : len(examples[0].texts)].flatten(0, 1)  # without the partners of labelled texts
        outputs = F.normalize(own_vectors, dim=-1).numpy()
        return Validation({"loss": loss} | score_vectors(examples, outputs), outputs)

    def score(self, records: Sequence[Example], outputs: Any) -> Metrics:
        """Also score TF-IDF. Its weights come from the scored texts, as in a search engine, so it needs no others."""
        examples = with_plain_text_as_pairs(records)
        texts = [text for example in examples for text in example.texts]
        if not (baseline := score_vectors(examples, tfidf_vectorizer().fit_transform(texts))):
            logger.warning("No two validation texts have the same label, so there is no recall. Give more of them.")
        return score_vectors(examples, outputs) | {"baselines": {"tfidf": baseline}}

    def samples(self, model: PreTrainedModel, records: Sequence[Example], traced: bool = False) -> list[Sample]:
        """Show the cosine of each record's first two texts, and its score if it has one."""
        samples = []
        for record in records:
            if len(record.texts) > 1:
                first, second = _embed_once(model, self.processor.encode([record]).table)[:2]
                cosine = F.cosine_similarity(first, second, dim=0).item()
                line = f"{one_line(record.texts[0], 40)} | {one_line(record.texts[1], 40)} → {cosine:.2f}"
                samples.append(Sample.of_line(line if record.score is None else f"{line} (scored {record.score:g})"))
        return samples


def score_vectors(examples: Sequence[Example], vectors: Any) -> dict[str, float]:
    """Compute the metrics of the examples' kind.

    `vectors` is an array or a sparse matrix, with a row of length 1 for each text of each example, in order.
    """
    if examples[0].score is not None:
        cosines = [_dense(vectors[row : row + 1] @ vectors[row + 1].T).item() for row in range(0, 2 * len(examples), 2)]
        return correlation_scores(cosines, [example.score or 0.0 for example in examples])
    ranks = list(_label_ranks(examples, vectors) if examples[0].label is not None else _pair_ranks(examples, vectors))
    return retrieval_scores(ranks) if ranks else {}


def _embed_once(model: PreTrainedModel, table: TokenTable) -> Tensor:
    """Embed the texts of a table, and a text that occurs several times only once."""
    texts = texts_of(table)
    first_rows: dict[bytes, int] = {}
    firsts = [first_rows.setdefault(texts[row].tobytes(), row) for row in range(len(texts))]
    different, inverse = np.unique(firsts, return_inverse=True)
    unpooled = np.asarray(table["unpooled"]).flatten()[different] if "unpooled" in table else 0
    return torch.from_numpy(embed_ids(TorchEngine(model), texts.select(different), unpooled)[inverse])


def _pair_ranks(examples: Sequence[Example], vectors: Any) -> Iterator[int]:
    """Search for each different anchor among the different positives and negatives of all examples."""
    width = len(examples[0].texts)
    query_rows: dict[str, int] = {}
    candidate_rows: dict[str, int] = {}
    positives = defaultdict(set)
    for number, example in enumerate(examples):
        anchor, positive, *_ = example.texts
        query_rows.setdefault(anchor, number * width)
        positives[anchor].add(positive)
        for row, text in enumerate(example.texts[1:], start=number * width + 1):
            candidate_rows.setdefault(text, row)
    columns = {text: column for column, text in enumerate(candidate_rows)}
    cosines = _cosines(vectors, list(query_rows.values()), list(candidate_rows.values()))
    for anchor, similarities in zip(query_rows, cosines, strict=True):
        is_match = np.zeros(len(columns), bool)
        is_match[[columns[text] for text in positives[anchor]]] = True
        if anchor in columns and anchor not in positives[anchor]:  # finding the query itself is no mistake
            similarities[columns[anchor]] = -np.inf
        yield first_match_rank(similarities, is_match)


def _label_ranks(examples: Sequence[Example], vectors: Any) -> Iterator[int]:
    """Search for each different text among the others. A text whose label no other text has is not a query."""
    rows = list({(example.texts, example.label): row for row, example in enumerate(examples)}.values())
    _, labels = np.unique([examples[row].label or "" for row in rows], return_inverse=True)
    for own, similarities in enumerate(_cosines(vectors, rows, rows)):
        is_match = np.delete(labels, own) == labels[own]
        if is_match.any():
            yield first_match_rank(np.delete(similarities, own), is_match)


def _cosines(vectors: Any, query_rows: list[int], candidate_rows: list[int]) -> Iterator[np.ndarray]:
    """Yield the cosines of each query with all candidates."""
    candidates = vectors[candidate_rows].T
    for rows in chunks(query_rows, _QUERIES_AT_ONCE):
        yield from _dense(vectors[rows] @ candidates)


def _dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


class EmbeddingTask(Task[Example]):
    spec = SPEC
    record_type = Example
    processor = EmbeddingProcessor
    evaluator = EmbeddingEvaluator

    def read(self, split: Split) -> RecordPass:
        records, counts = read_each(split, read_examples)
        return RecordPass(_of_one_kind(records), counts)

    def texts(self, record: Example) -> Sequence[str]:
        return record.texts

    def view(self, record: Example) -> RecordView:
        labels = () if record.label is None else [record.label]
        return RecordView(record.texts, record.group or record.texts[0], record.texts, labels)

    def preview(self, survey: Survey) -> dict[str, Any]:
        return survey.summary(lambda one: without_none({"texts": [*one.texts], "score": one.score, "label": one.label}))

    def tuning(self, scan: CorpusScan) -> Tuning:
        return Tuning("vectors" if scan.sample[0].score is None else "similarity", enough_layers=6)

    def describe(self, records: Sequence[Example], earlier: EarlierModel | None = None) -> ModelNeeds:
        first = records[0]
        if first.score is not None and len({record.score for record in records}) == 1:
            raise TercetError(
                f"Every pair has the score {first.score:g}. If all pairs match, name the two texts with --columns."
            )
        if first.label is not None and len({record.label for record in records}) == 1:
            raise TercetError(f"Every text has the label {first.label!r}. Name only the text's column with --columns.")
        loss = "in-batch negatives" if first.score is None else "CoSENT"
        logger.info(f"The data is {first.kind}, which are learnt with {loss}.")
        return ModelNeeds(ENCODER, config_fields={"classifier_pooling": "cls"})  # which has no unused pooler

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Example]:
        check_can_embed(config)
        return super().bind(tokenizer, config, max_length)


def _of_one_kind(records: Iterator[Example]) -> Iterator[Example]:
    first = None
    for record in records:
        first = first or record
        if record.kind != first.kind:
            raise TercetError(
                f"{record.where} has {record.kind}, but {first.where} has {first.kind}. Give one kind at a time."
            )
        yield record
