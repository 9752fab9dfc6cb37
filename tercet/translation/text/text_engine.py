"""Runs a translation model on texts as they are, and knows what kind of text the model was trained on.

A subclass of `TextEngine` supplies the library that generates token ids. This module needs no torch.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from ...configuration.task_facts import TranslationFacts
from ...errors import check_choice
from ...tokenization.templates import AS_TEXT

UNITS = ("sentence", "paragraph")

_LONGEST_SENTENCE = 128  # tokens. A model that has seen a longer source is taken for one of paragraphs.
_MIN_DIGIT_SHARE = 0.15  # of the vocabulary, in a model that reads numbers. In a translator's it is a few percent.


@dataclass(frozen=True)
class TranslatorProfile:
    """Says what kind of text a model was trained on, so that the model gets the same kind."""

    unit: str = "sentence"  # what the model is given at once
    summarizes: bool = False
    protects: bool = True  # whether placeholders and texts without letters are kept from the model
    copies_placeholders: bool = False  # whether the model has learnt to copy placeholder tokens
    input_length: int = 256  # the tokens of the longest source in training
    max_length: int = 256  # the most tokens that the model can read
    length_ratio: float | None = None  # of a usual target to its source, by `text_size`
    source_language: str = "en"
    source_script: str | None = None  # the one Chinese script of the training sources
    prefix: str = ""  # put before each source

    @classmethod
    def from_config(cls, config: Mapping[str, Any], vocabulary: Callable[[], Iterable[str]]) -> Self:
        """Read the facts that training has recorded, and infer any that an older or imported model lacks.

        Args:
            config: The fields of config.json, and `min_length` from generation_config.json.
            vocabulary: Returns the model's tokens. It is called only if something must be inferred from them.
        """
        saved = TranslationFacts.read(config)
        asks_for_long_outputs = (config.get("min_length") or 0) > 1  # of the imported models, only summarizers do
        summarizes = asks_for_long_outputs if saved.summarization is None else saved.summarization
        protects = saved.protect_placeholders
        max_length = config.get("max_position_embeddings", cls.max_length)
        return cls(
            unit="paragraph" if summarizes else saved.translation_unit or _infer_unit(config),
            summarizes=summarizes,
            protects=not summarizes and (not _reads_numbers(vocabulary()) if protects is None else protects),
            copies_placeholders=bool(saved.copies_stand_ins),
            input_length=config.get("trained_length") or max_length,
            max_length=max_length,
            length_ratio=saved.length_ratio,
            source_language=saved.source_language or cls.source_language,
            source_script=saved.chinese_script if saved.source_language == "zh" else None,
            prefix=saved.source_prefix or "",
        )

    def overridden(self, unit: str | None = None, protect: bool | None = None) -> Self:
        """Return the profile with what the user has said instead."""
        check_choice("unit", unit or self.unit, UNITS)
        return replace(self, unit=unit or self.unit, protects=self.protects if protect is None else protect)


def _infer_unit(config: Mapping[str, Any]) -> str:
    if longest_source := config.get("trained_length"):
        return "sentence" if longest_source <= _LONGEST_SENTENCE else "paragraph"
    # Marian's models were trained on sentences. BART and T5, with other positions, were trained on documents.
    return "sentence" if config.get("position_encoding") == "sinusoidal" else "paragraph"


def _reads_numbers(vocabulary: Iterable[str]) -> bool:
    """Return whether a model was made for sums or dates, so that a line of digits is what it expects."""
    learnt = [token for token in vocabulary if not (token.startswith("<") and token.endswith(">"))]
    return sum(token.strip(" ▁Ġ#").isdecimal() for token in learnt) >= _MIN_DIGIT_SHARE * len(learnt)


class Output(NamedTuple):
    """What a model has made of one input."""

    text: str
    is_finished: bool = True  # false if the length limit stopped it
    score: float | None = None  # the mean log-probability of its tokens
    source_tokens: int = 0


class TextEngine(ABC):
    """Takes texts to token ids and back, around the library that generates the ids."""

    tokenizer: Any
    batches_at_once = 4  # the engine gets this many batches in one call, and then a progress bar moves

    @property
    @abstractmethod
    def profile(self) -> TranslatorProfile: ...

    @property
    @abstractmethod
    def eos_token_id(self) -> int | list[int] | None: ...

    @abstractmethod
    def generate_ids(
        self, sources: list[list[int]], batch_size: int, scored: bool, **options: Any
    ) -> tuple[list[list[int]], list[float | None]]:
        """Return the output ids and the score of each source. Each output begins with the decoder's start token."""

    @property
    def end_ids(self) -> set[int]:
        ids = self.eos_token_id
        return {ids} if isinstance(ids, int) else set(ids or ())

    def count_tokens(self, text: str) -> int:
        return len(self.tokenizer(self.profile.prefix + text, **AS_TEXT)["input_ids"])

    def generate(self, texts: list[str], batch_size: int, scored: bool = False, **options: Any) -> list[Output]:
        """Run the model on each text as it is. The outputs have scores only with `scored`."""
        sources = list(map(self._encode, texts))
        outputs, scores = self.generate_ids(sources, batch_size, scored, **options)
        are_finished = [not self.end_ids.isdisjoint(output[1:]) for output in outputs]
        decoded = (self.tokenizer.decode(output, skip_special_tokens=True).strip() for output in outputs)
        return list(map(Output, decoded, are_finished, scores, map(len, sources)))

    def _encode(self, text: str) -> list[int]:
        text = self.profile.prefix + text
        limit = self.profile.max_length
        if len(ids := self.tokenizer(text, **AS_TEXT)["input_ids"]) > limit:
            warnings.warn(f"A text of {len(ids)} tokens was cut to the {limit} that the model reads.", stacklevel=1)
            ids = self.tokenizer(text, truncation=True, max_length=limit, **AS_TEXT)["input_ids"]
        return ids
