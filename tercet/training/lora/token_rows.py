"""Trains the rows of a few tokens in an embedding and an output layer that are otherwise frozen.

A base model may never have seen the token that closes a reply. Its output row is then like that of every unused
token, and no adapter in the blocks can single it out. Training both tables whole would take far more memory.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...modeling.losses.linear_cross_entropy import linear_cross_entropy, score_chunk

_CHANGES = "lora_rows"  # the weight (tokens, width) that is added to the tokens' rows
_TIED_NAMES = {f"lm_head.{_CHANGES}": f"model.embed_tokens.{_CHANGES}"}


class _RowsEmbedding(nn.Embedding):
    token_ids: list[int]
    lora_rows: nn.Parameter

    def forward(self, ids: Tensor) -> Tensor:
        is_token = torch.stack([ids == token_id for token_id in self.token_ids], -1)  # (batch, length, tokens)
        return super().forward(ids) + is_token.to(self.lora_rows.dtype) @ self.lora_rows


class _RowsLinear(nn.Linear):
    token_ids: list[int]
    lora_rows: nn.Parameter

    def forward(self, hidden: Tensor) -> Tensor:
        logits = super().forward(hidden)
        logits[..., self.token_ids] += F.linear(hidden, self.lora_rows)
        return logits

    def summed_cross_entropy(self, hidden: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """Compute the loss of `hidden` (rows, width) a chunk at a time, as for a plain output layer.

        Each chunk's logits get the tokens' changes, and the gradient of those logits is kept for the changes.
        """
        score = vars(self).get("score_chunk", score_chunk)
        changes = F.linear(hidden, self.lora_rows)  # (rows, tokens)
        d_changes = torch.zeros_like(changes, dtype=torch.float32)
        done = 0

        def score_with_changes(logits: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
            nonlocal done
            chunk = slice(done, done + len(logits))
            done = chunk.stop
            logits[:, self.token_ids] += changes[chunk]
            loss, d_logits = score(logits, *arguments)
            d_changes[chunk] = d_logits[:, self.token_ids]
            return loss, d_logits

        total = linear_cross_entropy(hidden, self.weight, self.bias, labels, smoothing, score_with_changes)
        return total + ((changes - changes.detach()) * d_changes).sum()  # adds 0, whose gradient is `d_changes`


def add_rows(model: PreTrainedModel, token_ids: Sequence[int]) -> None:
    """Give a GPT's embedding and output layer a change for each of these tokens, which starts at 0."""
    embedding: Any = model.get_input_embeddings()
    head: Any = model.get_output_embeddings()
    for layer, kind in ((embedding, _RowsEmbedding), (head, _RowsLinear)):
        layer.__class__ = kind
        layer.token_ids = list(token_ids)
        layer.lora_rows = nn.Parameter(layer.weight.new_zeros(len(token_ids), layer.weight.shape[1]))
    if head.weight is embedding.weight:
        head.lora_rows = embedding.lora_rows
        model.all_tied_weights_keys = model.all_tied_weights_keys | _TIED_NAMES


@torch.no_grad()
def merge_rows(model: PreTrainedModel) -> dict[str, Tensor]:
    """Add the changes to their rows, and make the layers plain again. Returns the new rows by their weight's name."""
    rows = {}
    for name, weight in model.named_parameters():  # which has a tied weight once
        layer_name, _, kind = name.rpartition(".")
        if kind == _CHANGES:
            layer: Any = model.get_submodule(layer_name)
            layer.weight[layer.token_ids] += weight
            rows[f"{layer_name}.weight"] = layer.weight[layer.token_ids]
    for layer in model.modules():
        if isinstance(layer, _RowsEmbedding | _RowsLinear):
            del layer.lora_rows, layer.token_ids
            layer.__class__ = type(layer).__bases__[0]
    tied = model.all_tied_weights_keys
    model.all_tied_weights_keys = {name: origin for name, origin in tied.items() if name not in _TIED_NAMES}
    return rows
