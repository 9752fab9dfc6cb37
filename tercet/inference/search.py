"""Finds the texts of a corpus that are nearest to a query, or that are near-duplicates of each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..architectures.model_command import model_command
from ..errors import TercetError
from ..hub.download import ModelArgument, TokenizerArgument
from ..options.keywords import Names
from ..tasks.embedding.vectors import Use
from .embed import SentenceEncoder
from .inputs import require_at_least

_COSINES_AT_ONCE = 2**24
_ROUNDING = 1e-5  # two copies of a text may have a cosine this far below 1


@model_command
def search(
    model: ModelArgument,
    inputs: str | Sequence[str] | None = None,
    *,
    corpus: Any = None,
    top_k: int = 5,
    duplicates: bool = False,
    threshold: float | None = None,
    columns: Names | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    dataset_name: str | None = None,
    dataset_config_name: str | None = None,
    split: str = "test",
    tokenizer: TokenizerArgument = None,
    device: str | None = None,
    revision: str | None = None,
) -> list[dict[str, Any]]:
    """Find the texts of a corpus that are nearest to each query, or the groups of near-duplicates in the corpus.

    Queries and texts get the model's prompts, if it has any. A long text is read in windows, and its best one counts.
    A text that the model's vocabulary cannot read is never found, and such a query finds nothing.

    Args:
        model: A folder, a Hub name or a loaded model. Any encoder will do.
        inputs: A query, or a list of queries.
        corpus: A path, a list of texts or rows, a DataFrame or a dataset.
        top_k: The number of texts to find for each query.
        duplicates: Whether to find the groups of near-duplicates, in place of answering queries.
        threshold: The lowest cosine that counts. Default: 0.9 for duplicates, and no limit for queries.
        columns, sheet, header, delimiter, encoding: How to read a file, as in `train`. Default: found in the file.
        dataset_name, dataset_config_name, split: A dataset on the Hub or in a folder to read, and the part of it.
        tokenizer: A tokenizer or its name. Default: the one beside the model.
        device: `cpu`, `cuda` or `mps`. Default: a GPU if there is one.
        revision: The branch, tag or commit of a model on the Hub.

    Returns:
        For each query in turn its nearest texts, each with its `text`, its cosine as `score`, its `index` in the
        corpus, and the `query`. With `duplicates`, the `texts` and `indices` of each group, the largest group first.

    Example:
        tercet.search("embedder", "How do I get a new card?", corpus="questions.csv")[0]["text"]
    """
    keywords = dict(locals())
    queries = [inputs] if isinstance(inputs, str) else list(() if inputs is None else inputs)
    _check_request(queries, duplicates, threshold)
    require_at_least(1, top_k=top_k)
    if corpus is None and not dataset_name:
        raise TercetError("--corpus is required: the texts to search in.")
    embedder = SentenceEncoder.load(model, tokenizer)
    texts = embedder.read(corpus, keywords)
    indices = [index for index in embedder.readable_rows(texts) if texts[index].strip()]
    if not indices:
        raise TercetError("The corpus holds no text.")
    readable = [texts[index] for index in indices]
    if duplicates:
        near = _near_duplicates(_whole_text_vectors(embedder, readable, "any"), threshold or 0.9)
        groups = [[indices[row] for row in rows] for rows in near]
        return [{"texts": [texts[index] for index in group], "indices": group} for group in groups]
    queries = [queries[row] for row in embedder.readable_rows(queries)]
    windows, firsts = embedder.embed_windows(readable, "document")
    with_windows = _cosines(_whole_text_vectors(embedder, queries, "query"), _unit(windows))
    with_texts = (np.maximum.reduceat(cosines, firsts) for cosines in with_windows)
    return [
        {"text": readable[row], "score": float(cosines[row]), "index": indices[row], "query": query}
        for query, cosines in zip(queries, with_texts, strict=True)
        for row in np.argsort(-cosines, kind="stable")[:top_k]
        if threshold is None or cosines[row] >= threshold - _ROUNDING
    ]


def _check_request(queries: list[Any], duplicates: bool, threshold: float | None) -> None:
    if bool(queries) == duplicates:
        raise TercetError("Give either a query or --duplicates.")
    if wrong := [query for query in queries if not isinstance(query, str) or not query.strip()]:
        raise TercetError(f"A query must be a text, not {wrong[0]!r:.40}.")
    if threshold is not None and not 0 < threshold <= 1:
        raise TercetError(f"--threshold is a cosine, and must be above 0 and at most 1, not {threshold}.")


def _whole_text_vectors(embedder: SentenceEncoder, texts: Sequence[str], use: Use) -> np.ndarray:
    """Return a vector of length 1 for each text. A long text gets the mean of its windows' vectors."""
    windows, firsts = embedder.embed_windows(texts, use)
    return _unit(np.add.reduceat(_unit(windows), firsts))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


def _cosines(queries: np.ndarray, corpus: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the cosines of each query with the whole corpus, in bounded memory."""
    step = max(1, _COSINES_AT_ONCE // len(corpus))
    for start in range(0, len(queries), step):
        yield from (queries[start : start + step] @ corpus.T).clip(-1, 1)


def _near_duplicates(vectors: np.ndarray, threshold: float) -> list[list[int]]:
    """Return the groups of two rows or more, where any two rows whose cosine reaches `threshold` are in one group."""
    group_of = np.arange(len(vectors))
    for cosines in _cosines(vectors, vectors):
        near = np.unique(group_of[cosines >= threshold - _ROUNDING])
        if len(near) > 1:
            group_of[np.isin(group_of, near)] = near[0]
    groups = defaultdict(list)
    for row, group in enumerate(group_of.tolist()):
        groups[group].append(row)
    return sorted((rows for rows in groups.values() if len(rows) > 1), key=len, reverse=True)
