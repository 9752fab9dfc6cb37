"""The base class of an exporter, which writes a model for one target."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from transformers import PreTrainedModel, PreTrainedTokenizerBase, TokenizersBackend

from ..tokenization.tokenizer_classes import TercetTokenizer, TercetWordPieceTokenizer


@dataclass(frozen=True)
class Exporter(ABC):
    """Writes a model for one target. The model is a copy, in fp32, on the CPU and in evaluation mode."""

    needs_tokenizer: ClassVar[bool] = False
    writes_card: ClassVar[bool] = False  # whether `convert` adds tercet's model card to the result

    quantization: str | None = None  # one of the quantizations that the registry lists for the target
    sample_texts: Sequence[str] | None = None  # for measuring what the quantization changes

    @abstractmethod
    def check(self, model: PreTrainedModel) -> None:
        """Raise a `TercetError` that names the option of `model`, or the library, that the target lacks."""

    @abstractmethod
    def write(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, folder: Path) -> None:
        """Write the model and its tokenizer into the empty `folder`, and compare the result with `model`."""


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
    elif inputs != tokenizer.model_input_names:
        tokenizer = copy.deepcopy(tokenizer)
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = inputs
    tokenizer.save_pretrained(folder)
