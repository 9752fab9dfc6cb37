"""Starts a new model from what counting its corpus already tells, which saves it most of its first epoch.

Tokens with similar neighbours get similar embeddings: the leading singular vectors of their positive pointwise mutual
information (Levy and Goldberg 2014). A translator also starts with each token near its translations.
"""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor
from transformers import PreTrainedModel

from ...data.batching.ragged import Ragged, TokenTable, token_lengths
from ...data.corpus.cooccurrence import count_followers, dice_coefficients
from ...distributed.collectives import run_on_rank_zero
from ...modeling.backbone.weight_init import give_weight

_MAX_TOKENS = 2_000_000  # that are counted, from all over the corpus
_WINDOWS = ((1,), (2, 3, 4))  # the distances that count as one kind of context, to the left and to the right
_CONTEXT_SMOOTHING = 0.75  # keeps rare contexts from getting the highest scores
_FREQUENCY_POWER = 0.25  # frequent tokens have more say in the directions that are kept
_ITERATIONS = 2
_RANDOM_SHARE = 0.2  # of an embedding's length, so that tokens with the same contexts still differ
_MAX_LINKED_LENGTH = 64  # in longer pairs, all tokens occur together
_MIN_DICE = 0.1
_LINK_WEIGHT = 0.7  # of a token's translations, against its own contexts


def start_from_counts(model: PreTrainedModel, table: TokenTable, seed: int) -> None:
    """Give a model on the meta device its token embeddings and, in a translator, a path that copies them."""
    embedding = model.get_input_embeddings()
    is_pair = model.config.is_encoder_decoder
    lengths = token_lengths(table)
    rows = np.arange(0, len(lengths), math.ceil(lengths.sum() / _MAX_TOKENS))
    columns = [table["input_ids"], table["labels"]] if is_pair else [table["input_ids"]]
    sides = [column.select(rows) for column in columns if isinstance(column, Ragged)]
    vectors = run_on_rank_zero(token_vectors, sides, *embedding.weight.shape, seed)
    give_weight(embedding.weight, getattr(embedding, "init_std", model.config.initializer_range) * vectors)
    if is_pair and model.config.decoder_layers:
        # The decoder then adds the mean of the source's embeddings to its state, and so prefers their translations.
        attention = model.base_model.decoder.layers[-1].cross_attn
        give_weight(attention.v_proj.weight, 0.7 * torch.eye(*attention.v_proj.weight.shape))
        give_weight(attention.o_proj.weight, torch.eye(*attention.o_proj.weight.shape))


def token_vectors(sides: Sequence[Ragged], size: int, width: int, seed: int) -> Tensor:
    """Return vectors (size, width) of deviation 1 for the ids of texts, or of sources and targets.

    An id that does not occur gets a random vector.
    """
    counts = sum(np.bincount(side.flat(), minlength=size) for side in sides)
    followers = [count_followers(sides, size, distances) for distances in _WINDOWS]
    contexts = sparse.hstack([_positive_pmi(one) for after in followers for one in (after, after.T)])
    mixing = sparse.eye_array(size)
    if len(sides) == 2:
        mixing = mixing + _LINK_WEIGHT * _links(sides[0], sides[1], size)
    mixing = sparse.diags_array(counts**_FREQUENCY_POWER) @ mixing

    generator = torch.Generator().manual_seed(seed)
    start, noise = torch.randn(2, size, width, generator=generator)
    vectors = F.normalize(_leading_directions(mixing, contexts, start))
    is_seen = torch.from_numpy(counts > 0)[:, None]
    vectors = F.normalize(vectors - vectors.sum(0) / is_seen.sum()) * width**0.5
    return torch.where(is_seen, (1 - _RANDOM_SHARE**2) ** 0.5 * vectors + _RANDOM_SHARE * noise, noise)


def _positive_pmi(counts: sparse.coo_array) -> sparse.csr_array:
    """Return max(0, log P(context | token) / P(context)) for counts (tokens, contexts), in rows of length 1."""
    contexts = counts.sum(axis=0) ** _CONTEXT_SMOOTHING
    pmi = np.log(counts.data * contexts.sum() / (counts.sum(axis=1)[counts.row] * contexts[counts.col]))
    return _unit_rows(counts, pmi, pmi > 0)


def _links(sources: Ragged, targets: Ragged, size: int) -> sparse.csr_array:
    """Return for each token a row of length 1 that weighs its translations, in either direction."""
    short = np.flatnonzero(np.maximum(sources.lengths, targets.lengths) <= _MAX_LINKED_LENGTH)
    dice = dice_coefficients(sources.select(short), targets.select(short), size, min_pairs=2)
    dice = sparse.coo_array(dice + dice.T)
    return _unit_rows(dice, dice.data**2, dice.data > _MIN_DICE)


def _unit_rows(like: sparse.coo_array, values: np.ndarray, is_kept: np.ndarray) -> sparse.csr_array:
    """Return the matrix with the kept `values` in the places of the entries of `like`, and rows of length 1."""
    rows, columns, values = like.row[is_kept], like.col[is_kept], values[is_kept]
    return sparse.csr_array((values / np.sqrt(np.bincount(rows, values**2))[rows], (rows, columns)), like.shape)


def _leading_directions(left: sparse.sparray, right: sparse.sparray, start: Tensor) -> Tensor:
    """Return U·√Σ of the product left·right = U·Σ·Vᵀ, for as many singular values as `start` has columns.

    This is subspace iteration. The result is rotated at random, so each of its columns has about the same scale.
    """
    left_factor, right_factor, left_transposed, right_transposed = map(_as_tensor, (left, right, left.T, right.T))
    vectors = start
    for _ in range(1 + _ITERATIONS):
        basis = _with_singular_values_to(0.0, right_transposed @ (left_transposed @ vectors))
        vectors = left_factor @ (right_factor @ basis)
    return _with_singular_values_to(0.5, vectors)


def _with_singular_values_to(power: float, matrix: Tensor) -> Tensor:
    """Raise the singular values of a tall matrix to a power. Those near zero stay near zero."""
    squares, directions = torch.linalg.eigh((matrix.T @ matrix).double())
    factors = (squares + 1e-5 * squares[-1] + 1e-12) ** ((power - 1) / 2)
    return matrix @ (directions * factors @ directions.T).float()


def _as_tensor(matrix: sparse.sparray) -> Tensor:
    """Hand a matrix to torch, whose sparse products are several times faster than scipy's."""
    rows = sparse.csr_array(matrix, dtype=np.float32)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch calls this format a beta
        return torch.sparse_csr_tensor(rows.indptr, rows.indices, rows.data, rows.shape, check_invariants=False)
