"""Reformer's attention (Kitaev et al. 2020): tokens are sorted by a locality-sensitive hash, and attend in chunks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..configuration.base_config import TercetConfig
from .visibility import Visibility

# Added to scores. A token is its own best match, so it attends to itself only if it has nothing else.
SELF, HIDDEN = -1e5, -1e9
_MOST_BUCKETS = 256


class HashedAttention(nn.Module):
    """A key is its token's query, at unit length. In each round, a chunk sees itself and the chunk before it."""

    def __init__(self, config: TercetConfig, layer: int) -> None:
        super().__init__()
        self.layer, self.rounds, self.chunk = layer, config.lsh_rounds, config.lsh_chunk_length
        # Not from the input's length, or padding would change the result.
        usual = min(_MOST_BUCKETS, 2 * -(-config.max_position_embeddings // self.chunk))
        self.buckets, self.dropout = config.lsh_buckets or usual, config.attention_dropout

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visibility: Visibility) -> Tensor:
        batch, _, length, _ = query.shape
        size = min(self.chunk, length)
        real = query.new_ones(batch, length, dtype=torch.bool) if visibility.padding is None else visibility.padding
        real = F.pad(real, (0, -length % size))
        query, value = (F.pad(heads, (0, 0, 0, -length % size)).contiguous() for heads in (query, value))
        bias = _bias(real, size)
        # Each round is computed again in the backward pass, which spares keeping its scores.
        rounds = [
            checkpoint(self._attend, query, value, order, bias, use_reentrant=False)
            if torch.is_grad_enabled()
            else self._attend(query, value, order, bias)
            for order in self._orders(query, real)
        ]
        outputs, normalizers = map(torch.stack, zip(*rounds, strict=True))
        return (outputs * normalizers.softmax(0).to(outputs.dtype)).sum(0)[:, :, :length]

    @torch.no_grad()
    def _orders(self, query: Tensor, real: Tensor) -> list[Tensor]:
        """For each round, the tokens by h(x) = argmax [xR; -xR] and then by position, with the padding last."""
        generator = None if self.training else torch.Generator().manual_seed(self.layer)
        shape = self.rounds, query.shape[1], query.shape[3], -(-self.buckets // 2)
        orders = []
        for rotation in torch.randn(shape, generator=generator).to(query.device):
            with torch.autocast(query.device.type, enabled=False):
                projected = query.float() @ rotation
            axis = projected.abs().argmax(-1, keepdim=True)
            buckets = (2 * axis + (projected.gather(-1, axis) < 0))[..., 0] % self.buckets
            orders.append(buckets.masked_fill(~real[:, None], self.buckets).argsort(dim=-1, stable=True))
        return orders

    def _attend(self, query: Tensor, value: Tensor, order: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """One round's output, and the logarithm of its softmax's denominator, by which the rounds are weighed."""
        batch, heads, length = order.shape
        rows = (order + length * torch.arange(batch * heads, device=order.device).view(batch, heads, 1)).flatten()
        back = torch.empty_like(rows).scatter_(0, rows, torch.arange(len(rows), device=rows.device))

        def in_chunks(vectors: Tensor) -> Tensor:
            return vectors.flatten(0, 2).index_select(0, rows).view(batch, heads, *bias.shape[2:4], -1)

        def with_the_one_before(chunks: Tensor) -> Tensor:
            return torch.cat([chunks.roll(1, dims=2), chunks], dim=3)

        def in_place(chunks: Tensor) -> Tensor:
            return chunks.flatten(0, 3).index_select(0, back).view(batch, heads, length, -1)

        queries = in_chunks(query)
        scores = queries @ with_the_one_before(F.normalize(queries, dim=-1)).mT + bias
        shifted = (scores - (top := scores.detach().amax(-1, keepdim=True))).exp_()
        total = shifted.sum(-1, keepdim=True)
        weights = F.dropout(shifted, self.dropout, self.training).to(value.dtype)
        return in_place(weights @ with_the_one_before(in_chunks(value)) / total).to(value.dtype), in_place(
            total.log() + top
        )


def _bias(real: Tensor, size: int) -> Tensor:
    """(batch, 1, chunks, size, 2 · size). Once sorted, a row's real tokens are its first."""
    device = real.device
    starts = torch.arange(-size, real.shape[1] - size, size, device=device)
    places = starts[:, None, None] + torch.arange(2 * size, device=device)
    absent = (places < 0) | (places >= real.sum(1).view(-1, 1, 1, 1, 1))
    return HIDDEN * absent + SELF * F.pad(torch.eye(size, device=device), (size, 0))
