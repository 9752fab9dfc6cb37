"""Compares a converted model with its source on a sample.

Exact weights must give the same outputs. Rounded weights may move the predictions only a little.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from ..configuration.heads import MULTIPLE_CHOICE, head_of
from ..errors import TercetError
from ..utils.logging import logger

_TOLERANCE = 1e-3  # as a share of the largest output
# Usual models move by up to 2%, or 6% if they write text. At 14%, distilgpt2 in CTranslate2's int8 writes nonsense.
MAX_MOVEMENT = 0.05
MAX_TOKEN_MOVEMENT = 0.10  # for a model that writes text. Its probability is spread over many tokens that would do.
BUILT_IN_TEXTS = (
    "The film was far better than I had expected, and the ending moved me.",
    "The room was dirty, and nobody answered when we called the front desk.",
    "Anna Weber left Siemens in March and moved from Munich to Toronto.",
    "My card has not arrived yet. How long does the delivery take?",
    "Share prices fell on Monday after the central bank raised its rates.",
    "It is not a bad phone, but the battery hardly lasts a day.",
    "The patient has had a cough and a mild fever for three days.",
    "Who scored the winning goal in last night's final?",
    "这部电影比我想的好得多，结局很感人。",
    "房间不干净，打电话到前台也没有人接。",
    "王小明三月离开了清华大学，从北京搬到了深圳。",
    "我的银行卡还没有寄到，请问还要等多久？",
    "央行加息以后，股市星期一大幅下跌。",
    "这个手机还可以，就是电池用不了一天。",
    "患者咳嗽三天，伴有低烧。",
    "昨天晚上的决赛是谁进的球？",
)


def has_segments(config: PreTrainedConfig) -> bool:
    """Return whether the model tells segments apart, and so takes `token_type_ids`."""
    return getattr(config, "type_vocab_size", 0) > 1


def sample_batch(model: PreTrainedModel, rows: int = 2, length: int = 12) -> dict[str, Tensor]:
    """Make a batch of random tokens whose last row is padded. With window attention, the rows exceed the window."""
    config = model.config
    generator = torch.Generator().manual_seed(0)
    window = config.sliding_window if config.attention_pattern == "window" else 0
    length = min(length + window, config.max_position_embeddings - 1)
    mask = torch.ones(rows, length, dtype=torch.long)
    mask[-1, length * 2 // 3 :] = 0
    first_id = min(5, config.vocab_size - 1)  # the lowest ids are usually special tokens
    ids = torch.randint(first_id, config.vocab_size, mask.shape, generator=generator)
    batch = {"input_ids": ids.masked_fill(mask == 0, config.pad_token_id or 0), "attention_mask": mask}
    if has_segments(config):
        batch["token_type_ids"] = torch.randint(config.type_vocab_size, mask.shape, generator=generator)
    if config.is_encoder_decoder:
        batch["decoder_input_ids"] = ids
    if head_of(type(model)) is MULTIPLE_CHOICE:  # the rows are the choices of one example
        batch = {name: values[None] for name, values in batch.items()}
    return {name: values.to(model.device) for name, values in batch.items()}


def with_inputs(batch: dict[str, Tensor], names: Collection[str]) -> dict[str, Tensor]:
    """Return these inputs of a batch. Absent segment ids are zeros. Any other absent input has one zero a row."""
    zeros = torch.zeros_like(batch["input_ids"])
    return {name: batch.get(name, (zeros if name == "token_type_ids" else zeros[:, 0]).clone()) for name in names}


def check_same(target: str, found: Tensor, expected: Tensor, mask: Tensor | None = None) -> None:
    """Raise a `TercetError` if the outputs of `target` differ from the expected outputs. Padding is ignored."""
    found = found.cpu()
    expected = expected.cpu()
    if mask is not None and expected.shape[:2] == mask.shape:
        is_token = mask.cpu() == 1
        found = found[is_token]
        expected = expected[is_token]
    difference = (found - expected).abs().max() / expected.abs().max().clamp(min=1e-6)
    if not difference <= _TOLERANCE:  # also true for NaN
        raise TercetError(f"In {target}, the model's outputs differ by {difference:.1%}, so it was not converted.")


@torch.no_grad()
def check_same_model(target: str, ours: PreTrainedModel, other: PreTrainedModel) -> None:
    """Raise a `TercetError` if an output of `other` differs from the output of tercet's model `ours`."""
    batch = sample_batch(ours)
    expected = ours(**batch)
    for key, value in other(**batch).items():
        if isinstance(value, Tensor):
            check_same(target, value, expected[key], batch["attention_mask"])


@dataclass(frozen=True)
class Movement:
    """Holds the mean change of the predictions on a sample. 0 is no change, and 1 is an unrelated prediction."""

    mean: float
    limit: float
    details: str  # for the user, as a clause

    @classmethod
    def of(cls, changes: Tensor, limit: float, details: str) -> Self:
        """Average the changes. The largest is left out, since any rounding can tip one close decision."""
        counted = changes.sort().values[:-1] if len(changes) > 1 and changes.isfinite().all() else changes
        return cls(float(counted.mean()) if len(counted) else 0.0, limit, details)

    @property
    def is_small(self) -> bool:
        return self.mean <= self.limit  # false for NaN

    def accept_or_refuse(self, number_format: str) -> None:
        """Report the movement, or raise a `TercetError` if it is too large."""
        found = f"{self.details}. On average a prediction moves by {self.mean:.1%}, and the limit is {self.limit:.0%}"
        if not self.is_small:
            cure = "Convert it for another target." if number_format == "f16" else "Leave out --quantization."
            raise TercetError(
                f"Rounding to {number_format} changes this model too much, so it was not converted: {found}. {cure}"
            )
        logger.info(f"With weights in {number_format}, {found}.")


def total_variation(before: Tensor, after: Tensor) -> Tensor:
    """Return the share of the probability that has moved, ½ Σ |p - q|, for distributions along the last axis."""
    return (before - after).abs().sum(-1) / 2
