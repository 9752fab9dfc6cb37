"""Defines the translation and summarization pipelines."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any, ClassVar

import torch

from ..errors import TercetError
from ..translation.text.protected_text import text_of
from ..translation.text.text_engine import TextEngine, TranslatorProfile
from ..translation.text.text_translator import TextTranslator
from .chunked import ChunkedPipeline, batches_by_length

_SCORED_TOKENS = 2048  # whose logits are in memory at once


class TextToTextPipeline(TextEngine, ChunkedPipeline):
    """Generates a text for a string, or for each item of a list or generator.

    A call also takes `batch_size`, the options of `generate()`, and `unit` and `protect` as `tercet translate` does.
    """

    result_key: str
    config_fields: ClassVar[dict[str, Any]] = {}  # these replace what the model's config says

    def __call__(self, inputs: str | Iterable[str], **options: Any) -> list[dict[str, str]] | Iterator[dict[str, str]]:
        return self.run_all([inputs] if isinstance(inputs, str) else inputs, **options)

    @cached_property
    def profile(self) -> TranslatorProfile:
        config = self.model.config.to_dict() | {"min_length": self.model.generation_config.min_length}
        return TranslatorProfile.from_config(config | self.config_fields, self.tokenizer.get_vocab)

    @torch.no_grad()
    def _forward(
        self, texts: list[str], batch_size: int, unit: str | None = None, protect: bool | None = None, **options: Any
    ) -> list[dict[str, str]]:
        if non_strings := [text for text in texts if not isinstance(text, str)]:
            raise TercetError(f"This pipeline takes strings, not {type(non_strings[0]).__name__}.")
        if options.get("num_return_sequences", 1) != 1:
            raise TercetError("This pipeline gives one result for each text. For several, call model.generate().")
        generate = partial(self.generate, batch_size=batch_size, **options)
        translator = TextTranslator(generate, self.count_tokens, self.profile.overridden(unit, protect))
        translations = translator.translate([translator.protect([text.strip()]) for text in texts])
        return [{self.result_key: text_of(translation.parts)} for translation in translations]

    def generate_ids(
        self, sources: list[list[int]], batch_size: int, scored: bool, **options: Any
    ) -> tuple[list[list[int]], list[float | None]]:
        if "max_new_tokens" in options:
            options.setdefault("max_length", None)
        outputs: dict[int, list[int]] = {}
        scores: dict[int, float] = {}
        features = [{"input_ids": source} for source in sources]
        for rows, batch in batches_by_length(features, batch_size, self.tokenizer.pad_token_id or 0, self.model.device):
            ids = self.model.generate(**batch, **options)
            outputs.update(zip(rows, ids.tolist(), strict=True))
            if scored:
                scores.update(zip(rows, self._score(batch, ids), strict=True))
        return [outputs[row] for row in range(len(sources))], [scores.get(row) for row in range(len(sources))]

    @torch.no_grad()
    def _score(self, batch: dict[str, torch.Tensor], ids: torch.Tensor) -> Iterator[float]:
        """Yield the mean log-probability of each output's tokens, up to its end token."""
        for rows in torch.arange(len(ids), device=ids.device).split(max(1, _SCORED_TOKENS // ids.shape[1])):
            sources = {name: tensor[rows] for name, tensor in batch.items()}
            tokens = ids[rows, 1:]
            logits = self.model(**sources, decoder_input_ids=ids[rows, :-1], use_cache=False).logits.float()
            log_p = logits.gather(-1, tokens[..., None])[..., 0] - logits.logsumexp(-1)
            ends = torch.isin(tokens, tokens.new_tensor(list(self.end_ids))).long()
            counted = ends.cumsum(1) - ends == 0
            yield from ((log_p * counted).sum(1) / counted.sum(1)).tolist()

    @property
    def eos_token_id(self) -> int | list[int] | None:
        return self.model.generation_config.eos_token_id


class TranslationPipeline(TextToTextPipeline):
    """Translates all of a text, by sentence or by paragraph as the model was trained, and keeps its placeholders."""

    result_key = "translation_text"


class SummarizationPipeline(TextToTextPipeline):
    """Summarizes a text. If the text is too long for the model, only its beginning is read, with a warning."""

    result_key = "summary_text"
    config_fields = {"summarization": True}
