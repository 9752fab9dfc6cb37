"""Tells texts like those of the training data from texts like none of them.

Two measures are added: the distance of a text's vector from the nearest group of known texts, and the share of its
tokens and token pairs that are new. Nothing is kept of a single text: a centroid is the mean of several, and a token
pair counts as known, by its hash, only if several texts have it.
"""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.batching.ragged import Ragged

FLAGGED_SHARE = 0.03  # of the held-out rows. Chance then seldom takes the share of new, familiar rows above 0.05.
MIN_ROWS = 20  # that a threshold is set on
_HASH_BITS = 21
_MIN_TEXTS = 2  # that have a token or a pair, for it to be known
_GROUP_SIZE = 6
_MIN_GROUP_SIZE = 3
_MAX_GROUPS = 256
_FOLDS = 5
_NOVELTY_WEIGHT = 0.5  # beside the distance


class Wording(NamedTuple):
    """The different tokens and pairs of neighbouring tokens in each of some texts, as hashes."""

    rows: np.ndarray  # the text that each hash is from
    hashes: np.ndarray
    texts: int

    @classmethod
    def of(cls, ids: Ragged, special_ids: Collection[int]) -> "Wording":
        tokens = ids.flat().astype(np.uint64)
        is_text = ~np.isin(tokens, list(special_ids))
        tokens, rows = tokens[is_text] + 1, np.repeat(np.arange(len(ids), dtype=np.uint64), ids.lengths)[is_text]
        is_pair = rows[1:] == rows[:-1]
        keys = np.concatenate([tokens, (tokens[:-1] << 32 | tokens[1:])[is_pair]])
        hashes = keys * np.uint64(0x9E3779B97F4A7C15) >> (64 - _HASH_BITS)  # Knuth's multiplicative hash
        codes = np.sort(np.concatenate([rows, rows[1:][is_pair]]) << _HASH_BITS | hashes).astype(np.int64)
        codes = codes[np.diff(codes, prepend=-1) > 0]
        return cls(codes >> _HASH_BITS, codes % 2**_HASH_BITS, len(ids))

    def known(self, without_own: bool = False) -> np.ndarray:
        """Return a bit for each hash: whether enough of these texts have it, or enough besides any one of them."""
        return np.packbits(np.bincount(self.hashes, minlength=2**_HASH_BITS) >= _MIN_TEXTS + without_own)

    def novelty(self, known: np.ndarray) -> np.ndarray:
        """Return, for each text, the share of its hashes that are not known."""
        is_known = known[self.hashes // 8] >> (7 - self.hashes % 8) & 1
        sizes = np.bincount(self.rows, minlength=self.texts)
        return 1 - np.bincount(self.rows, is_known, self.texts) / sizes.clip(min=1)


def find_centroids(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Group the vectors by k-means, starting from their labels. Returns the directions of the larger groups."""
    from sklearn.cluster import KMeans

    by_label = _directions(vectors)[np.argsort(labels, kind="stable")]
    count = np.clip(len(vectors) // _GROUP_SIZE, 1, _MAX_GROUPS)
    starts = np.stack([group.mean(0) for group in np.array_split(by_label, count)])
    with warnings.catch_warnings(action="ignore"):  # of equal vectors
        groups = KMeans(count, init=starts, n_init=1, max_iter=5).fit_predict(by_label)
    large = np.flatnonzero(np.bincount(groups) >= _MIN_GROUP_SIZE)
    return _directions(np.stack([by_label[groups == group].mean(0) for group in large]))


def distances(vectors: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Return the cosine distance of each vector from its nearest centroid."""
    return 1 - (_directions(vectors) @ centroids.T).max(1)


def held_out_distances(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the distance of each vector from centroids that were found without it."""
    folds = np.argsort(np.argsort(labels, kind="stable")) % _FOLDS
    found = np.zeros(len(vectors))
    for rows in (folds == fold for fold in range(_FOLDS)):
        found[rows] = distances(vectors[rows], find_centroids(vectors[~rows], labels[~rows]))
    return found


def _directions(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


@dataclass(frozen=True)
class UsualTexts:
    """The measures of the held-out texts, which new texts are compared with."""

    novelty: np.ndarray
    distances: np.ndarray | None = None

    def are_unfamiliar(self, novelty: np.ndarray, distances: np.ndarray | None = None) -> np.ndarray:
        """Return, for each text, whether it is stranger than nearly all held-out texts. The distances are optional."""
        if distances is None or self.distances is None:
            found, usual = novelty, self.novelty
        else:
            found, usual = self._strangeness(novelty, distances), self._strangeness(self.novelty, self.distances)
        return found > np.quantile(usual, 1 - FLAGGED_SHARE, method="higher")

    def _strangeness(self, novelty: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Add the standard scores. A near vector does not outweigh new wording: tuning maps noise to labels."""
        assert self.distances is not None
        new = _NOVELTY_WEIGHT * (novelty - self.novelty.mean()) / max(self.novelty.std(), 0.05)
        far = (distances - self.distances.mean()) / max(self.distances.std(), 1e-5)
        return new + np.maximum(far, new)
