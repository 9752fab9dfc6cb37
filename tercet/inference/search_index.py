"""Ranks the texts of a corpus by their vectors and their words, and keeps both in the cache."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from ..data.batching.ragged import Ragged
from ..errors import TercetError
from ..storage.cache import cached_entry, hash_code
from ..tasks.embedding.vectors import Use, embed_ids
from ..tokenization.boundaries import HAN
from .embed import SentenceEncoder

BM25_WEIGHT = 0.2  # one point of BM25 counts as this many standard deviations of a query's cosines
_COSINES_AT_ONCE = 2**24
_ROUNDING = 1e-5  # two copies of a text may have a cosine this far below 1
_UNSPACED = f"{HAN}\u3040-\u30ff"
_TERM = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_CHARACTER_PAIR = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")

Match = tuple[int, float]  # the position in the corpus, and the cosine


def best_matches(
    embedder: SentenceEncoder, queries: Sequence[str], corpus: Sequence[str], top_k: int, threshold: float | None
) -> list[list[Match]]:
    """Return the best matches of each query. A query that is empty or unreadable has none.

    A text's cosine is that of its best window. BM25 adds to it for the order, since vectors miss names and numbers.
    """
    rows = _searchable_rows(embedder, corpus)
    asked = [row for row in embedder.readable_rows(queries) if queries[row].strip()]
    matches: list[list[Match]] = [[] for _ in queries]
    if not asked:
        return matches
    texts = [corpus[row] for row in rows]
    windows, firsts = _cached_windows(embedder, texts, "document")
    words = WordIndex(texts)
    query_ids, query_firsts, unpooled = embedder.windows([queries[row] for row in asked], "query")
    query_vectors = _mean_of_windows(embed_ids(embedder.engine, query_ids, unpooled), query_firsts)
    for query, with_windows in zip(asked, _cosines(query_vectors, _unit(windows)), strict=True):
        cosines = np.maximum.reduceat(with_windows, firsts)
        scores = cosines + BM25_WEIGHT * max(cosines.std(), _ROUNDING) * words.scores(queries[query])
        allowed = np.flatnonzero(cosines >= (threshold or -1) - _ROUNDING)
        best = allowed[np.argsort(-scores[allowed], kind="stable")[:top_k]]
        matches[query] = [(rows[one], float(cosines[one])) for one in best]
    return matches


def near_duplicates(embedder: SentenceEncoder, corpus: Sequence[str], threshold: float) -> list[list[int]]:
    """Return the groups of two texts or more, the largest first. Any cosine that reaches `threshold` joins two."""
    rows = _searchable_rows(embedder, corpus)
    vectors = _mean_of_windows(*_cached_windows(embedder, [corpus[row] for row in rows], "any"))
    group_of = np.arange(len(vectors))
    for cosines in _cosines(vectors, vectors):
        near = np.unique(group_of[cosines >= threshold - _ROUNDING])
        if len(near) > 1:
            group_of[np.isin(group_of, near)] = near[0]
    groups = defaultdict(list)
    for row, group in zip(rows, group_of.tolist(), strict=True):
        groups[group].append(row)
    return sorted((group for group in groups.values() if len(group) > 1), key=len, reverse=True)


class WordIndex:
    """Scores texts with BM25. In Chinese and Japanese, the terms are characters and pairs of characters."""

    def __init__(self, texts: Sequence[str]) -> None:
        from bm25s import BM25

        def build(folder: Path) -> None:
            vocabulary: dict[str, int] = {}
            ids = [[vocabulary.setdefault(term, len(vocabulary)) for term in _terms(text) or [""]] for text in texts]
            index = BM25()
            index.index((ids, vocabulary), show_progress=False)
            index.save(folder, show_progress=False)

        key = hash_code(), [hashlib.sha256(text.encode()).digest() for text in texts]
        entry = cached_entry("words", key, f"the words of {len(texts):,} texts to search", build)
        self._index = BM25.load(entry, allow_pickle=False, show_progress=False)

    def scores(self, query: str) -> np.ndarray:
        return self._index.get_scores_from_ids(self._index.get_tokens_ids(_terms(query)))


def _terms(text: str) -> list[str]:
    text = normalize("NFKC", text).casefold()
    return _TERM.findall(text) + _CHARACTER_PAIR.findall(text)


def _searchable_rows(embedder: SentenceEncoder, corpus: Sequence[str]) -> list[int]:
    if rows := [row for row in embedder.readable_rows(corpus) if corpus[row].strip()]:
        return rows
    raise TercetError("The corpus holds no text.")


def _cached_windows(embedder: SentenceEncoder, texts: Sequence[str], use: Use) -> tuple[np.ndarray, np.ndarray]:
    """Return a vector for each window of each text, and the row of each text's first window.

    The key is what the encoder is and what it is given, so no change to a file, a tokenizer or a prompt is missed.
    """
    ids, firsts, unpooled = embedder.windows(texts, use)
    tokens = [hashlib.sha256(array.tobytes()).digest() for array in (ids.values, ids.lengths)]

    def embedded(windows: Ragged) -> np.ndarray:
        return embed_ids(embedder.engine, windows, unpooled)

    # The key cannot show that a user has edited a part of the model, but a vector does.
    # That one is computed alone, since in int8 a vector depends on its batch.
    probe = _unit(embedded(Ragged.from_rows([ids[0]])))

    def build(folder: Path) -> None:
        (folder / "vectors.f32").write_bytes(embedded(ids).data)
        (folder / "probe.f32").write_bytes(probe.data)

    key = hash_code(), embedder.engine.fingerprint(), tokens, unpooled
    entry = cached_entry("vectors", key, f"the vectors of {len(texts):,} texts to search", build)
    vectors = np.fromfile(entry / "vectors.f32", np.float32).reshape(len(ids), -1)
    is_current = np.allclose(np.fromfile(entry / "probe.f32", np.float32), probe, atol=0.005)
    return vectors if is_current else embedded(ids), firsts


def _mean_of_windows(windows: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Return a vector of length 1 for each text."""
    return _unit(np.add.reduceat(_unit(windows), firsts))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


def _cosines(queries: np.ndarray, corpus: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the cosines of each query with the whole corpus, in bounded memory."""
    step = max(1, _COSINES_AT_ONCE // len(corpus))
    for start in range(0, len(queries), step):
        yield from (queries[start : start + step] @ corpus.T).clip(-1, 1)
