"""Scores vectors on validation examples. A model's vectors and the TF-IDF baseline's are scored alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...metrics.label_metrics import correlation_scores, first_match_rank, retrieval_scores, tfidf_vectorizer
from ...utils.iteration import chunks
from .reader import Example

_QUERIES_AT_ONCE = 256


def score_vectors(examples: Sequence[Example], vectors: Any) -> dict[str, float]:
    """Compute the metrics of the examples' kind.

    `vectors` is an array or a sparse matrix, with a row of length 1 for each text of each example, in order.
    """
    if examples[0].score is not None:
        cosines = [_dense(vectors[row : row + 1] @ vectors[row + 1].T).item() for row in range(0, 2 * len(examples), 2)]
        return correlation_scores(cosines, [example.score or 0.0 for example in examples])
    ranks = list(_label_ranks(examples, vectors) if examples[0].label is not None else _pair_ranks(examples, vectors))
    return retrieval_scores(ranks) if ranks else {}


def score_tfidf(examples: Sequence[Example]) -> dict[str, float]:
    """Score the TF-IDF vectors of the examples' texts. The weights come from those texts, as in a search engine."""
    texts = [text for example in examples for text in example.texts]
    return score_vectors(examples, tfidf_vectorizer().fit_transform(texts))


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
