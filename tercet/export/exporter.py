"""Defines the base class of an exporter, which writes a model and its tokenizer for one target."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from transformers import PreTrainedModel, PreTrainedTokenizerBase, TokenizersBackend

from ..hub.model_card import replacing_model
from ..storage.output_folder import check_output, claim_folder
from ..tokenization.special_tokens import OWN_CHAT_TEMPLATES
from ..tokenization.tokenizer_classes import TercetTokenizer, TercetWordPieceTokenizer, settings_of


@dataclass(frozen=True)
class Exporter(ABC):
    """Writes a model for one target. The model is a copy, in fp32, on the CPU and in evaluation mode."""

    needs_tokenizer: ClassVar[bool] = False

    destination: Path
    overwrite: bool
    origin: str | None  # the folder or Hub name that the model came from
    quantization: str | None  # one of the quantizations that the registry lists for the target
    sample_texts: Sequence[str] | None  # for measuring what the quantization changes

    def check_destination(self) -> None:
        """Refuse a destination that cannot be written, or that holds something already."""
        check_output(self.destination, self.overwrite)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Give the path to `write` to, by default an empty folder, and then move the result to the destination."""
        with claim_folder(self.destination, self.overwrite), replacing_model(self.destination) as folder:
            yield folder

    @abstractmethod
    def check(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> None:
        """Raise a `TercetError` that names the part of the model or of its tokenizer that the target lacks."""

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
            **settings_of(tokenizer),
        )
    else:
        tokenizer = copy.deepcopy(tokenizer)
    if inputs != tokenizer.model_input_names:
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = inputs
    if tokenizer.chat_template in OWN_CHAT_TEMPLATES:
        # Otherwise `transformers serve` looks for Qwen's marks in a Qwen3's reply, and answers with the whole prompt.
        tokenizer.response_template = {
            "defaults": {"role": "assistant"},
            "start_anchor": "assistant:\n",
            "fields": {"content": {"close": tokenizer.eos_token}},
        }
    if tokenizer.is_fast:  # tokenizer.json would keep the truncation of the last call, which other libraries obey
        labels_or_embeds = tokenizer.split_special_tokens
        tokenizer("", truncation=labels_or_embeds)
    tokenizer.save_pretrained(folder)
