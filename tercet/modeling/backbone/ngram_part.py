"""Defines a classifier's n-gram part: a linear model on the hashed 1- to 3-grams of the token ids."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..attention.visibility import real_tokens

ORDERS = 3
NO_KEY = 0  # of padding, and of an n-gram that would start before its text
_PRIME = 2**31 - 1
_MULTIPLIER = 1_583_458_089


def ngram_keys(input_ids: Tensor, real: Tensor, orders: int = ORDERS) -> Tensor:
    """Hash the n-grams that end at each token: (batch, length, orders). The key of a single token is its id + 1."""
    tokens = (input_ids.long() + 1) * real
    keys = [tokens]
    for _ in range(1, orders):
        before = F.pad(keys[-1], (1, 0))[:, :-1]
        keys.append((before * _MULTIPLIER + tokens) % _PRIME * ((before != NO_KEY) & real))
    return torch.stack(keys, -1)


class NgramPart(nn.Module):
    """Sums the rows of a text's different n-grams, and divides by the root of their number.

    `keys` is sorted, and names the n-gram of each row. Row 0 is zero, and stands for all n-grams without a row.
    A row that is narrower than the number of labels holds only the weights of the labels in `columns`.
    All tensors are buffers, since they are fitted without gradient steps.
    """

    keys: Tensor
    weight: Tensor
    columns: Tensor | None
    bias: Tensor
    scale: Tensor  # turns the margins of the fitted model into calibrated logits
    mix: Tensor  # the factors of the head's logits and of this part's
    offset: Tensor

    def __init__(self, shape: list[int], labels: int) -> None:
        super().__init__()
        rows, width = shape
        self.register_buffer("keys", torch.zeros(rows, dtype=torch.int32))
        self.register_buffer("weight", torch.zeros(rows, width))
        self.register_buffer("columns", torch.zeros(rows, width, dtype=torch.int32) if width < labels else None)
        self.register_buffer("bias", torch.zeros(labels))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("mix", torch.tensor([1.0, 0.0]))
        self.register_buffer("offset", torch.zeros(labels))

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """Return the logits of this part alone, (batch, labels)."""
        keys = self._keys(input_ids, attention_mask).flatten(1).sort().values
        is_new = keys != F.pad(keys, (1, 0), value=NO_KEY)[:, :-1]
        count = is_new.sum(1, keepdim=True).clamp(min=1)
        return self.scale * (self._sum_rows(self._find(keys) * is_new) / count.float().sqrt() + self.bias)

    def blend(self, head_logits: Tensor, input_ids: Tensor | None, attention_mask: Tensor | None) -> Tensor:
        """Join the logits of the head with this part's. In training, and without token ids, the head is alone."""
        if self.training or input_ids is None:  # a part that knows the examples would leave nothing to learn
            return head_logits
        logits = self.mix[0] * head_logits + self.mix[1] * self(input_ids, attention_mask) + self.offset
        return logits.to(head_logits.dtype)

    def contributions(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """Divide this part's logits, without the bias, among the tokens: (batch, length, labels)."""
        keys = self._keys(input_ids, attention_mask)
        flat = keys.flatten(1)
        ordered = flat.sort().values
        repeats = torch.searchsorted(ordered, flat, right=True) - torch.searchsorted(ordered, flat)
        shares = (flat != NO_KEY) / repeats
        shares = self.scale * shares / shares.sum(1, keepdim=True).clamp(min=1).sqrt()
        values = (self._sum_rows(self._find(flat).view(-1, 1)) * shares.view(-1, 1)).view(*keys.shape, -1)
        tokens = torch.zeros_like(values[:, :, 0])
        for order in range(ORDERS):
            for back in range(order + 1):
                tokens += values[:, :, order].roll(-back, 1) / (order + 1)
        return tokens

    def _keys(self, input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
        real = real_tokens(attention_mask)
        return ngram_keys(input_ids, torch.ones_like(input_ids, dtype=torch.bool) if real is None else real.bool())

    def _find(self, keys: Tensor) -> Tensor:
        """Return the row of each key."""
        last = len(self.keys) - 1
        if torch.compiler.is_exporting():  # ONNX has no binary search of its own
            rows = torch.zeros_like(keys)
            for bit in reversed(range(last.bit_length())):
                further = (rows + 2**bit).clamp(max=last)
                rows = torch.where(self.keys[further].long() <= keys, further, rows)
        else:
            rows = torch.searchsorted(self.keys, keys.int()).clamp(max=last)
        return rows * (self.keys[rows].long() == keys)

    def _sum_rows(self, rows: Tensor) -> Tensor:
        """Map rows (batch, n-grams) to the sum of their weights, (batch, labels)."""
        weights = F.embedding(rows, self.weight).float()
        if self.columns is None:
            return weights.sum(1)
        sums = weights.new_zeros(rows.shape[0], len(self.bias))
        return sums.scatter_add(1, self.columns[rows].flatten(1).long(), weights.flatten(1))
