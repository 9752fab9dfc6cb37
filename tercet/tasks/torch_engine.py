"""Runs a loaded model in torch, as an `Engine`."""

import zlib
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.heads import Head, head_of
from ..data.batching.ragged import TokenTable, gather, plan_batches, token_lengths
from ..hub.trust_file import trust_of
from ..utils.hardware import to_tensors
from .prediction import Outputs

_BATCH_TOKENS = 2048
_CHEAP_BATCH_TOKENS = 4096
_CPU_TOKENS_PER_TEXT = 64  # of a batch, on average. A CPU gains nothing from many long texts at once.


def logits(model: PreTrainedModel, **batch: Tensor) -> tuple[Tensor]:
    return (model(**batch).logits,)


class TorchEngine:
    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None = None) -> None:
        self.model = model
        self.config = model.config
        self.tokenizer: Any = tokenizer

    @property
    def head(self) -> Head:
        return head_of(type(self.model))

    def run(
        self, readout: str, table: TokenTable, batch_size: int | None = None, is_cheap: bool = False
    ) -> Iterator[Outputs]:
        function, device, lengths = resolve_name(readout), self.model.device, token_lengths(table)
        pad_id = (self.config if self.tokenizer is None else self.tokenizer).pad_token_id or 0
        batch_tokens = _CHEAP_BATCH_TOKENS if is_cheap else _BATCH_TOKENS
        if batch_size:
            batch_tokens = batch_size * (_CPU_TOKENS_PER_TEXT if device.type == "cpu" else int(lengths.max(initial=1)))
        for similar in plan_batches(lengths, batch_tokens, tight=device.type == "cpu" and not is_cheap):
            for rows in np.split(similar, range(batch_size, len(similar), batch_size)) if batch_size else [similar]:
                with torch.no_grad():
                    outputs = function(self.model, **to_tensors(gather(table, rows, pad_id), device))
                yield rows, [output.float().cpu().numpy() for output in outputs]

    def trust(self) -> dict[str, np.ndarray]:
        return trust_of(self.model)

    def fingerprint(self) -> Any:
        weights = {
            name: zlib.crc32(tensor.cpu().flatten().view(torch.uint8).numpy().data)
            for name, tensor in self.model.state_dict().items()
        }
        return self.config.to_json_string(), weights
