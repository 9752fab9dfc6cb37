"""Reformer's attention (Kitaev et al. 2020): tokens are sorted by a locality-sensitive hash, and attend in chunks.

The rounds share one softmax. Only its maximum and its sum are kept, and the backward pass computes the scores again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...configuration.base_config import TercetConfig
from .visibility import Visibility

# Added to scores. A token is its own best match, so it attends to itself only if it has nothing else.
_SELF, _HIDDEN = -1e5, -1e9
_MOST_BUCKETS = 256


class LSHAttention(nn.Module):
    """A key is its token's query, at unit length. In each round, a chunk sees itself and the chunk before it."""

    def __init__(self, config: TercetConfig, layer: int) -> None:
        super().__init__()
        self.layer, self.rounds, self.chunk = layer, config.lsh_rounds, config.lsh_chunk_length
        # Not from the input's length, or padding would change the result.
        usual = min(_MOST_BUCKETS, 2 * -(-config.max_position_embeddings // self.chunk))
        self.buckets, self.dropout = config.lsh_buckets or usual, config.attention_dropout

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visibility: Visibility) -> Tensor:
        batch, _, length, _ = query.shape
        size, dropout = min(self.chunk, length), self.dropout if self.training else 0.0
        real = query.new_ones(batch, length, dtype=torch.bool) if visibility.padding is None else visibility.padding
        real = F.pad(real, (0, -length % size))
        with torch.autocast(query.device.type, enabled=False):
            q, v = (F.pad(heads.transpose(1, 2).float(), (0, 0, 0, 0, 0, -length % size)) for heads in (query, value))
            seed = int(torch.randint(2**62, ())) if dropout else 0
            rounds = _Rounds(self._orders(q, real), real.sum(1), size, dropout, seed)
            output = _Attend.apply(q.flatten(0, 2), v.flatten(0, 2), rounds)
        return output.view_as(v)[:, :length].transpose(1, 2).to(value.dtype)

    @torch.no_grad()
    def _orders(self, query: Tensor, real: Tensor) -> Tensor:
        """The tokens by h(x) = argmax [xR; -xR] and then by position, with the padding last.

        (rounds, batch, heads, length), as rows of `query` (batch, length, heads, d) once it is flattened.
        """
        batch, length, heads, width = query.shape
        generator = None if self.training else torch.Generator().manual_seed(self.layer)
        rows = torch.arange(batch * length * heads, device=query.device).view(batch, length, heads).mT
        orders = []
        for rotation in torch.randn(self.rounds, heads, width, -(-self.buckets // 2), generator=generator):
            projected = query.transpose(1, 2) @ rotation.to(query)
            (high, up), (low, down) = projected.max(-1), projected.min(-1)
            buckets = torch.where(high >= -low, 2 * up, 2 * down + 1) % self.buckets
            orders.append(rows.gather(2, buckets.masked_fill(~real[:, None], self.buckets).argsort(dim=2, stable=True)))
        return torch.stack(orders)


@dataclass
class _Rounds:
    orders: Tensor
    lengths: Tensor  # (batch,). Once sorted, a row's real tokens are its first.
    size: int  # of a chunk
    dropout: float
    seed: int  # of the dropout, which the backward pass draws again

    def each(self, query: Tensor, key: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor | float]]:
        """For one round and head at a time, which stays in the processor's cache.

        Yields the rows of the queries (batch, chunks, size), those of their keys (batch, chunks, 2 · size), the scores,
        and dropout's factors.
        """
        size, device = self.size, query.device
        starts = torch.arange(-size, self.orders.shape[-1] - size, size, device=device)
        places = starts[:, None, None] + torch.arange(2 * size, device=device)
        absent = (places < 0) | (places >= self.lengths.view(-1, 1, 1, 1))
        bias = _HIDDEN * absent + _SELF * F.pad(torch.eye(size, device=device), (size, 0))
        generator = torch.Generator(device).manual_seed(self.seed)
        for order in self.orders.transpose(1, 2).flatten(0, 1):
            own = order.view(len(order), -1, size)
            seen = torch.cat([own.roll(1, dims=1), own], dim=2)
            scores = (_rows(query, own) @ _rows(key, seen).mT).add_(bias)
            keep = 1 - self.dropout
            kept = torch.empty_like(scores).bernoulli_(keep, generator=generator) / keep if self.dropout else 1.0
            yield own, seen, scores, kept


def _rows(vectors: Tensor, rows: Tensor) -> Tensor:
    return F.embedding(rows, vectors)


def _add_to(vectors: Tensor, rows: Tensor, values: Tensor) -> None:
    vectors.index_add_(0, rows.flatten(), values.flatten(0, -2))


class _Attend(torch.autograd.Function):
    """Of queries and values (tokens · heads, d)."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, value: Tensor, rounds: _Rounds) -> Tensor:
        output, total = torch.zeros_like(value), query.new_zeros(len(query), 1)
        top = torch.full_like(total, -torch.inf)
        for own, seen, scores, kept in rounds.each(query, F.normalize(query, dim=-1)):
            higher = torch.maximum(top[own], scores.amax(-1, keepdim=True))
            weights, earlier = scores.sub_(higher).exp_(), (top[own] - higher).exp()
            top[own], total[own] = higher, earlier * total[own] + weights.sum(-1, keepdim=True)
            output[own] = earlier * _rows(output, own) + weights.mul_(kept) @ _rows(value, seen)
        ctx.rounds = rounds
        ctx.save_for_backward(query, value, output.div_(total), top, total)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, Tensor, None]:
        query, value, output, top, total = ctx.saved_tensors
        key, d_output = F.normalize(query, dim=-1), d_output / total
        d_query, d_key, d_value = (torch.zeros_like(query) for _ in range(3))
        mean = (d_output * output).sum(-1, keepdim=True)  # of the weights' gradients, which a softmax takes off each
        for own, seen, scores, kept in ctx.rounds.each(query, key):
            weights, d_own = scores.sub_(top[own]).exp_(), _rows(d_output, own)
            d_scores = (d_own @ _rows(value, seen).mT).mul_(kept).sub_(mean[own]).mul_(weights)
            _add_to(d_value, seen, weights.mul_(kept).mT @ d_own)
            _add_to(d_query, own, d_scores @ _rows(key, seen))
            _add_to(d_key, seen, d_scores.mT @ _rows(query, own))
        across = d_key.sub_(key * (key * d_key).sum(-1, keepdim=True))  # a key's length is fixed
        return d_query.addcdiv_(across, query.norm(dim=-1, keepdim=True).clamp(min=1e-12)), d_value, None
