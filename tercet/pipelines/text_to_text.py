"""Defines the translation and summarization pipelines."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

from ..errors import TercetError
from ..tokenization.as_text import AS_TEXT
from ..tokenization.boundaries import halve, space_between, split_sentences
from .chunked import ChunkedPipeline

Pieces = list[list[list[int]]]  # for each text, the ids of each piece that the model handles separately


class TextToTextPipeline(ChunkedPipeline):
    """Generates a text for a string, or for each item of a list or generator.

    A call also takes `batch_size` and the options of `generate()`.
    """

    result_key: str

    def __call__(self, inputs: str | Iterable[str], **options: Any) -> list[dict[str, str]] | Iterator[dict[str, str]]:
        return self.run_all([inputs] if isinstance(inputs, str) else inputs, **options)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, options, {}

    @abstractmethod
    def pieces(self, text: str) -> list[list[int]]:
        """Split `text` into pieces that the model can read. Returns the ids of each piece."""

    def encode(self, text: str, **options: Any) -> list[int]:
        return self.tokenizer(text, **AS_TEXT, **options)["input_ids"]

    def preprocess(self, texts: list[str]) -> Pieces:
        if non_strings := [text for text in texts if not isinstance(text, str)]:
            raise TercetError(f"This pipeline takes strings, not {type(non_strings[0]).__name__}.")
        return [self.pieces(text.strip()) if text.strip() else [] for text in texts]

    def _forward(self, texts: Pieces, batch_size: int, **options: Any) -> Pieces:
        if options.get("num_return_sequences", 1) != 1:
            raise TercetError("This pipeline gives one result for each text. For several, call model.generate().")
        outputs = self.generate_ids([piece for text in texts for piece in text], batch_size, **options)
        end_ids = self.model.generation_config.eos_token_id
        end_ids = set(end_ids) if isinstance(end_ids, list) else {end_ids}
        if unfinished := sum(end_ids.isdisjoint(output[1:]) for output in outputs):
            warnings.warn(f"{unfinished} outputs were stopped at the length limit (max_new_tokens).", stacklevel=1)
        in_order = iter(outputs)
        return [[next(in_order) for _ in text] for text in texts]

    def generate_ids(self, sources: list[list[int]], batch_size: int, **options: Any) -> list[list[int]]:
        """Generate the output ids for each source. Each output begins with the decoder's start token."""
        if "max_new_tokens" in options:
            options.setdefault("max_length", None)
        outputs: dict[int, list[int]] = {}
        for rows, batch in self.batches([{"input_ids": source} for source in sources], batch_size):
            outputs.update(zip(rows, self.model.generate(**batch, **options).tolist(), strict=True))
        return [outputs[row] for row in range(len(sources))]

    def postprocess(self, texts: Pieces) -> list[dict[str, str]]:
        results = []
        for pieces in texts:
            sentences = [self.tokenizer.decode(piece, skip_special_tokens=True).strip() for piece in pieces]
            results.append({self.result_key: reduce(lambda a, b: a + space_between(a, b) + b, sentences, "")})
        return results


class TranslationPipeline(TextToTextPipeline):
    """Translates all of a text. A text longer than the training texts is translated sentence by sentence."""

    result_key = "translation_text"

    def pieces(self, text: str) -> list[list[int]]:
        if len(ids := self.encode(text)) <= self.model.config.input_length:
            return [ids]
        return [piece for sentence in split_sentences(text) for piece in self._split_to_fit(sentence.strip())]

    def _split_to_fit(self, sentence: str) -> list[list[int]]:
        """Halve a sentence until it is at most twice the trained length. Up to there, it translates better whole."""
        config = self.model.config
        ids = self.encode(sentence)
        if len(ids) <= min(2 * config.input_length, config.max_position_embeddings) or len(sentence) < 2:
            return [ids] if sentence else []
        return [piece for half in halve(sentence) for piece in self._split_to_fit(half.strip())]


class SummarizationPipeline(TextToTextPipeline):
    """Summarizes a text. If the text is too long for the model, only its beginning is read, with a warning."""

    result_key = "summary_text"

    def pieces(self, text: str) -> list[list[int]]:
        limit = self.model.config.max_position_embeddings
        if len(ids := self.encode(text)) > limit:
            warnings.warn(f"A text of {len(ids)} tokens was cut to the {limit} that the model reads.", stacklevel=1)
            ids = self.encode(text, truncation=True, max_length=limit)
        return [ids]
