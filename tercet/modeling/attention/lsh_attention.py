"""Implements Reformer's attention (Kitaev et al. 2020): sort the tokens by a locality-sensitive hash, attend in chunks.

All hash rounds share one softmax. To save memory, the forward pass keeps only the maximum and the sum of that softmax,
and the backward pass computes the scores again.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...configuration.base_config import TercetConfig
from .visibility import Visibility

# A token is always its own best match. The penalty lets a token attend to itself only if it sees no other token.
_SELF_PENALTY = -1e5
_MASKED = -1e9
_MAX_BUCKETS = 256


class LSHAttention(nn.Module):
    """Attends within each chunk and to the chunk before. A token's key is its query, scaled to length 1."""

    def __init__(self, config: TercetConfig, layer: int) -> None:
        super().__init__()
        self.layer = layer
        self.rounds = config.lsh_rounds
        self.chunk_length = config.lsh_chunk_length
        # The number of buckets must not depend on the input's length, or padding would change the result.
        default_buckets = min(_MAX_BUCKETS, 2 * math.ceil(config.max_position_embeddings / self.chunk_length))
        self.buckets = config.lsh_buckets or default_buckets
        self.dropout = config.attention_dropout

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visibility: Visibility) -> Tensor:
        batch, _, length, _ = query.shape
        chunk_length = min(self.chunk_length, length)
        extra = -length % chunk_length  # the padding that fills the last chunk
        dropout = self.dropout if self.training else 0.0
        real = query.new_ones(batch, length, dtype=torch.bool) if visibility.padding is None else visibility.padding
        real = F.pad(real, (0, extra))
        with torch.autocast(query.device.type, enabled=False):
            q, v = (F.pad(heads.transpose(1, 2).float(), (0, 0, 0, 0, 0, extra)) for heads in (query, value))
            seed = int(torch.randint(2**62, ())) if dropout else 0
            rounds = _Rounds(self._sort_by_hash(q, real), real.sum(1), chunk_length, dropout, seed)
            output = _ChunkedAttention.apply(q.flatten(0, 2), v.flatten(0, 2), rounds)
        return output.view_as(v)[:, :length].transpose(1, 2).to(value.dtype)

    @torch.no_grad()
    def _sort_by_hash(self, query: Tensor, real: Tensor) -> Tensor:
        """Sort the tokens by the hash h(x) = argmax [xR; -xR] and then by position. Padding comes last.

        `query` is (batch, length, heads, d). Returns (rounds, batch, heads, length) row numbers of the flat `query`.
        """
        batch, length, heads, width = query.shape
        generator = None if self.training else torch.Generator().manual_seed(self.layer)
        rows = torch.arange(batch * length * heads, device=query.device).view(batch, length, heads).mT
        orders = []
        for rotation in torch.randn(self.rounds, heads, width, math.ceil(self.buckets / 2), generator=generator):
            projected = query.transpose(1, 2) @ rotation.to(query)
            highest, argmax = projected.max(-1)
            lowest, argmin = projected.min(-1)
            buckets = torch.where(highest >= -lowest, 2 * argmax, 2 * argmin + 1) % self.buckets
            orders.append(rows.gather(2, buckets.masked_fill(~real[:, None], self.buckets).argsort(dim=2, stable=True)))
        return torch.stack(orders)


@dataclass
class _Rounds:
    orders: Tensor
    lengths: Tensor  # (batch,). After sorting, the real tokens of a row come first.
    chunk_length: int
    dropout: float
    seed: int  # lets the backward pass draw the same dropout mask

    def score_chunks(self, query: Tensor, key: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor | float]]:
        """Yield the scores of one round and one head at a time, so that they stay in the processor's cache.

        Each item has the rows of the queries (batch, chunks, size), the rows of their keys (batch, chunks, 2 · size),
        the scores, and the factors by which dropout multiplies the weights.
        """
        size = self.chunk_length
        device = query.device
        starts = torch.arange(-size, self.orders.shape[-1] - size, size, device=device)
        positions = starts[:, None, None] + torch.arange(2 * size, device=device)
        is_missing = (positions < 0) | (positions >= self.lengths.view(-1, 1, 1, 1))
        bias = _MASKED * is_missing + _SELF_PENALTY * F.pad(torch.eye(size, device=device), (size, 0))
        generator = torch.Generator(device).manual_seed(self.seed)
        for order in self.orders.transpose(1, 2).flatten(0, 1):
            query_rows = order.view(len(order), -1, size)
            key_rows = torch.cat([query_rows.roll(1, dims=1), query_rows], dim=2)
            scores = (_select_rows(query, query_rows) @ _select_rows(key, key_rows).mT).add_(bias)
            keep = 1 - self.dropout
            dropout_scale: Tensor | float = 1.0
            if self.dropout:
                dropout_scale = torch.empty_like(scores).bernoulli_(keep, generator=generator) / keep
            yield query_rows, key_rows, scores, dropout_scale


def _select_rows(vectors: Tensor, rows: Tensor) -> Tensor:
    return F.embedding(rows, vectors)


def _add_to_rows(vectors: Tensor, rows: Tensor, values: Tensor) -> None:
    vectors.index_add_(0, rows.flatten(), values.flatten(0, -2))


class _ChunkedAttention(torch.autograd.Function):
    """Computes the output and the gradients from flat queries and values, each (tokens · heads, d)."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, value: Tensor, rounds: _Rounds) -> Tensor:
        output = torch.zeros_like(value)
        total = query.new_zeros(len(query), 1)
        max_score = torch.full_like(total, -torch.inf)
        for query_rows, key_rows, scores, dropout_scale in rounds.score_chunks(query, F.normalize(query, dim=-1)):
            new_max = torch.maximum(max_score[query_rows], scores.amax(-1, keepdim=True))
            weights = scores.sub_(new_max).exp_()
            rescale = (max_score[query_rows] - new_max).exp()
            max_score[query_rows] = new_max
            total[query_rows] = rescale * total[query_rows] + weights.sum(-1, keepdim=True)
            output[query_rows] = rescale * _select_rows(output, query_rows) + weights.mul_(
                dropout_scale
            ) @ _select_rows(value, key_rows)
        ctx.rounds = rounds
        ctx.save_for_backward(query, value, output.div_(total), max_score, total)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, Tensor, None]:
        query, value, output, max_score, total = ctx.saved_tensors
        key = F.normalize(query, dim=-1)
        d_output = d_output / total
        d_query, d_key, d_value = (torch.zeros_like(query) for _ in range(3))
        # The gradient of a softmax subtracts this weighted mean from the gradient of each weight.
        mean = (d_output * output).sum(-1, keepdim=True)
        for query_rows, key_rows, scores, dropout_scale in ctx.rounds.score_chunks(query, key):
            weights = scores.sub_(max_score[query_rows]).exp_()
            d_chunk = _select_rows(d_output, query_rows)
            d_scores = (
                (d_chunk @ _select_rows(value, key_rows).mT).mul_(dropout_scale).sub_(mean[query_rows]).mul_(weights)
            )
            _add_to_rows(d_value, key_rows, weights.mul_(dropout_scale).mT @ d_chunk)
            _add_to_rows(d_query, query_rows, d_scores @ _select_rows(key, key_rows))
            _add_to_rows(d_key, key_rows, d_scores.mT @ _select_rows(query, query_rows))
        d_direction = d_key.sub_(key * (key * d_key).sum(-1, keepdim=True))  # a key's length is fixed
        return d_query.addcdiv_(d_direction, query.norm(dim=-1, keepdim=True).clamp(min=1e-12)), d_value, None
