"""Translation and summarization."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

from .tercet_errors import TercetError
from .tercet_as_text import AS_TEXT
from .tercet_boundaries import halve, space_between, split_sentences
from .tercet_chunked import ChunkedPipeline

Pieces = list[list[list[int]]]  # for each text, the ids of each piece that is decoded alone


class TextToTextPipeline(ChunkedPipeline):
    """Takes a string, a list or a generator, with `batch_size` and the options of `generate()`."""

    result_key: str

    def __call__(self, inputs: str | Iterable[str], **options: Any) -> list[dict[str, str]] | Iterator[dict[str, str]]:
        return self.run_all([inputs] if isinstance(inputs, str) else inputs, **options)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, options, {}

    @abstractmethod
    def pieces(self, text: str) -> list[list[int]]:
        """The ids of the parts in which the model reads `text`."""

    def encode(self, text: str, **options: Any) -> list[int]:
        return self.tokenizer(text, **AS_TEXT, **options)["input_ids"]

    def preprocess(self, texts: list[str]) -> Pieces:
        if wrong := [text for text in texts if not isinstance(text, str)]:
            raise TercetError(f"This pipeline takes strings, not {type(wrong[0]).__name__}.")
        return [self.pieces(text.strip()) if text.strip() else [] for text in texts]

    def _forward(self, texts: Pieces, batch_size: int, **options: Any) -> Pieces:
        if options.get("num_return_sequences", 1) != 1:
            raise TercetError("This pipeline gives one result for each text. For several, call model.generate().")
        outputs = self.write([piece for text in texts for piece in text], batch_size, **options)
        ends = self.model.generation_config.eos_token_id
        ends = set(ends) if isinstance(ends, list) else {ends}
        if unfinished := sum(ends.isdisjoint(output[1:]) for output in outputs):
            warnings.warn(f"{unfinished} outputs were stopped at the length limit (max_new_tokens).", stacklevel=1)
        in_order = iter(outputs)
        return [[next(in_order) for _ in text] for text in texts]

    def write(self, sources: list[list[int]], batch_size: int, **options: Any) -> list[list[int]]:
        """The ids that the model writes for each source, from the decoder's start token on."""
        if "max_new_tokens" in options:
            options.setdefault("max_length", None)
        outputs: dict[int, list[int]] = {}
        for rows, batch in self.batches([{"input_ids": source} for source in sources], batch_size):
            outputs.update(zip(rows, self.model.generate(**batch, **options).tolist(), strict=True))
        return [outputs[row] for row in range(len(sources))]

    def postprocess(self, texts: Pieces) -> list[dict[str, str]]:
        results = []
        for pieces in texts:
            parts = [self.tokenizer.decode(piece, skip_special_tokens=True).strip() for piece in pieces]
            results.append({self.result_key: reduce(lambda a, b: a + space_between(a, b) + b, parts, "")})
        return results


class TranslationPipeline(TextToTextPipeline):
    """A text longer than those that the model was trained on is translated sentence by sentence. Nothing is cut."""

    result_key = "translation_text"

    def pieces(self, text: str) -> list[list[int]]:
        if len(ids := self.encode(text)) <= self.model.config.input_length:
            return [ids]
        return [piece for sentence in split_sentences(text) for piece in self._fitting(sentence.strip())]

    def _fitting(self, sentence: str) -> list[list[int]]:
        """A somewhat long sentence still translates better whole than in halves."""
        config = self.model.config
        ids = self.encode(sentence)
        if len(ids) <= min(2 * config.input_length, config.max_position_embeddings) or len(sentence) < 2:
            return [ids] if sentence else []
        return [piece for half in halve(sentence) for piece in self._fitting(half.strip())]


class SummarizationPipeline(TextToTextPipeline):
    """A text longer than the model reads is summarized from its beginning, with a warning."""

    result_key = "summary_text"

    def pieces(self, text: str) -> list[list[int]]:
        limit = self.model.config.max_position_embeddings
        if len(ids := self.encode(text)) > limit:
            warnings.warn(f"A text of {len(ids)} tokens was cut to the {limit} that the model reads.", stacklevel=1)
            ids = self.encode(text, truncation=True, max_length=limit)
        return [ids]
