"""Takes texts to token ids and back, around whichever library generates the ids. It needs no torch."""

import warnings
from abc import ABC, abstractmethod
from typing import Any

from ..tokenization.as_text import AS_TEXT
from .text_translator import Output
from .translator_facts import TranslatorFacts


class TextEngine(ABC):
    tokenizer: Any
    default_batch_size = 32

    @property
    @abstractmethod
    def facts(self) -> TranslatorFacts: ...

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
        return len(self.tokenizer(text, **AS_TEXT)["input_ids"])

    def generate(self, texts: list[str], batch_size: int, scored: bool = False, **options: Any) -> list[Output]:
        """Run the model on each text as it is. The outputs have scores only with `scored`."""
        sources = list(map(self._encode, texts))
        outputs, scores = self.generate_ids(sources, batch_size, scored, **options)
        are_finished = [not self.end_ids.isdisjoint(output[1:]) for output in outputs]
        decoded = (self.tokenizer.decode(output, skip_special_tokens=True).strip() for output in outputs)
        return list(map(Output, decoded, are_finished, scores, map(len, sources)))

    def _encode(self, text: str) -> list[int]:
        limit = self.facts.max_length
        if len(ids := self.tokenizer(text, **AS_TEXT)["input_ids"]) > limit:
            warnings.warn(f"A text of {len(ids)} tokens was cut to the {limit} that the model reads.", stacklevel=1)
            ids = self.tokenizer(text, truncation=True, max_length=limit, **AS_TEXT)["input_ids"]
        return ids
