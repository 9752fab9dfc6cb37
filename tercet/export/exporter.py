"""The base class of an exporter, which writes a model for one target.

Measures how far rounded weights move a model's predictions, and refuses a model that they move too far.

Checks a converted model against its source.

MERGED: rewrite this docstring as one idea.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase, TokenizersBackend

from ..errors import TercetError
from ..hub.model_card import replacing_model
from ..storage.output_folder import check_output, claim_folder
from ..tokenization.special_tokens import CHAT_TEMPLATE
from ..tokenization.tokenizer_classes import TercetTokenizer, TercetWordPieceTokenizer
from ..utils.logging import logger

_TOLERANCE = 1e-3  # as a share of the largest output
SAMPLE_SENTENCES = (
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
    return {name: values.to(model.device) for name, values in batch.items()}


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


# Usual models move by up to 2%, or 6% if they write text. At 14%, distilgpt2 in CTranslate2's int8 writes nonsense.
MAX_MOVEMENT = 0.05
MAX_TOKEN_MOVEMENT = 0.10  # for a model that writes text. Its probability is spread over many tokens that would do.


@dataclass(frozen=True)
class Movement:
    """Holds the mean change of the predictions on a sample. 0 is no change, and 1 is an unrelated prediction."""

    mean: float
    limit: float
    details: str  # for the user, as a clause

    @classmethod
    def of(cls, changes: Tensor, limit: float, details: str) -> Self:
        """Average the change of each prediction but the largest, since any rounding can tip one close decision."""
        counted = changes.sort().values[:-1] if len(changes) > 1 and changes.isfinite().all() else changes
        return cls(float(counted.mean()) if len(counted) else 0.0, limit, details)

    @property
    def is_small(self) -> bool:
        return self.mean <= self.limit  # false for NaN

    def __str__(self) -> str:
        return f"{self.details}. On average a prediction moves by {self.mean:.1%}, and the limit is {self.limit:.0%}"


def total_variation(before: Tensor, after: Tensor) -> Tensor:
    """Return the share of the probability that has moved, ½ Σ |p - q|, for distributions along the last axis."""
    return (before - after).abs().sum(-1) / 2


def accept_or_refuse(movement: Movement, number_format: str) -> None:
    """Report the movement, or raise a `TercetError` if it is too large."""
    if movement.is_small:
        logger.info(f"With weights in {number_format}, {movement}.")
        return
    cure = "Convert it for another target." if number_format == "f16" else "Leave out --quantization."
    raise TercetError(
        f"Rounding to {number_format} changes this model too much, so it was not converted: {movement}. {cure}"
    )


@dataclass(frozen=True)
class Exporter(ABC):
    """Writes a model for one target. The model is a copy, in fp32, on the CPU and in evaluation mode."""

    needs_tokenizer: ClassVar[bool] = False
    writes_card: ClassVar[bool] = False  # whether `convert` adds tercet's model card to the result

    quantization: str | None = None  # one of the quantizations that the registry lists for the target
    sample_texts: Sequence[str] | None = None  # for measuring what the quantization changes

    def check_destination(self, destination: Path, overwrite: bool) -> None:
        """Refuse a destination that cannot be written, or that holds something already."""
        check_output(destination, overwrite)

    @contextmanager
    def staging(self, destination: Path, overwrite: bool) -> Iterator[Path]:
        """Give the path to `write` to, by default an empty folder, and then move the result to `destination`."""
        with claim_folder(destination, overwrite), replacing_model(destination) as folder:
            yield folder

    @abstractmethod
    def check(self, model: PreTrainedModel) -> None:
        """Raise a `TercetError` that names the option of `model`, or the library, that the target lacks."""

    @abstractmethod
    def write(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, path: Path, /) -> None:
        """Write the model and its tokenizer to the `path` that `staging` gave, and compare the result with `model`."""


def save_stock_tokenizer(tokenizer: PreTrainedTokenizerBase | None, folder: Path, segments: bool) -> None:
    """Save the tokenizer so that it loads without tercet. Without `segments`, it returns no `token_type_ids`."""
    if tokenizer is None:
        return
    inputs = [name for name in tokenizer.model_input_names if segments or name != "token_type_ids"]
    if isinstance(tokenizer, TercetTokenizer | TercetWordPieceTokenizer):
        tokenizer = TokenizersBackend(
            tokenizer_object=tokenizer.backend_tokenizer,
            model_input_names=inputs,
            model_max_length=tokenizer.model_max_length,
            chat_template=tokenizer.chat_template,
            **tokenizer.special_tokens_map,
        )
    else:
        tokenizer = copy.deepcopy(tokenizer)
    if inputs != tokenizer.model_input_names:
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = inputs
    if tokenizer.chat_template == CHAT_TEMPLATE:
        # Otherwise `transformers serve` looks for Qwen's marks in a Qwen3's reply, and answers with the whole prompt.
        tokenizer.response_template = {
            "defaults": {"role": "assistant"},
            "start_anchor": "assistant:\n",
            "fields": {"content": {"close": tokenizer.eos_token}},
        }
    tokenizer.save_pretrained(folder)
