"""Counts which ids occur together: near each other in one text, or on the two sides of a pair."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csr_array

from ..batching.ragged import Ragged


def count_followers(texts: Sequence[Ragged], size: int, distances: Sequence[int]) -> coo_array:
    """Return the matrix (size, size) of how often the column's id follows the row's id, at one of the distances."""
    keys = []
    for rows in texts:
        ids = rows.flat().astype(np.int64)
        row_of = _row_numbers(rows)
        keys += [(ids[:-far] * size + ids[far:])[row_of[:-far] == row_of[far:]] for far in distances]
    distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
    return coo_array((counts.astype(np.float32), np.divmod(distinct, size)), shape=(size, size))


def dice_coefficients(sources: Ragged, targets: Ragged, size: int, min_pairs: int) -> coo_array:
    """Return the matrix (size, size) of 2·both / (source + target), where each is the number of pairs with the id.

    The rows are the ids of the sources. Two ids that share fewer than `min_pairs` pairs get no entry.
    """
    in_sources, in_targets = _occurrences(sources, size), _occurrences(targets, size)
    both = (in_sources.T @ in_targets).tocoo()
    is_frequent = both.data >= min_pairs
    rows, columns = both.row[is_frequent], both.col[is_frequent]
    dice = 2 * both.data[is_frequent] / (in_sources.sum(axis=0)[rows] + in_targets.sum(axis=0)[columns])
    return coo_array((dice, (rows, columns)), shape=(size, size))


def _occurrences(rows: Ragged, size: int) -> csr_array:
    """Return the matrix (rows, size) with a 1 where a row has an id."""
    ids = rows.flat()
    return csr_array((np.ones(len(ids), np.float32), (_row_numbers(rows), ids)), (len(rows), size)).sign()


def _row_numbers(rows: Ragged) -> np.ndarray:
    return np.repeat(np.arange(len(rows), dtype=np.int32), rows.lengths)
