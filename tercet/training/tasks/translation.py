"""Text to text: translation and summarization."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from transformers import PreTrainedModel

from ...data.batching.ragged import Table, encode_texts, token_lengths
from ...data.sources.source import Source
from ...inspection.trace import Trace
from ...metrics.scores import text_scores
from ...modeling.models.seq2seq import TercetSeq2SeqForConditionalGeneration
from ...pipelines.text_to_text import SummarizationPipeline, TranslationPipeline
from ...tasks.translation.reader import Pair, holds_summaries, read_pairs
from ..options import TrainingOptions
from .task import Task, shortened

_MOST_CHARACTERS_A_TOKEN = 200
_LONGEST_ALIGNED = 64  # tokens of a source whose alignment the replay keeps


class Translation(Task[Pair]):
    record_type = Pair
    model_classes = {"seq2seq": TercetSeq2SeqForConditionalGeneration}
    most_epochs = 40.0

    @classmethod
    def variant(cls, options: TrainingOptions, source: Source, targets: Source | None) -> type[Task[Any]]:
        if targets is None and holds_summaries(source):
            options.fill(summarization=True)
        return cls

    def read(self, source: Source, targets: Source | None) -> Iterator[Pair]:
        return read_pairs(source, targets)

    def texts(self, record: Pair) -> Sequence[str]:
        return record

    def default_length(self, width: int) -> int:
        return 512 if self.options.summarization else 256

    def config_fields(self, records: Sequence[Pair]) -> dict[str, Any]:
        return {} if self.options.summarization is None else {"summarization": self.options.summarization}

    @property
    def summarizes(self) -> bool:
        asked = self.options.summarization
        return getattr(self.config, "summarization", False) if asked is None else asked

    def encode(self, records: Sequence[Pair], validation: bool = False) -> Table:
        """Half a sentence is no translation of a whole one, so long pairs are skipped. A source to summarize is cut."""
        longest = _MOST_CHARACTERS_A_TOKEN * self.length  # what is longer cannot fit, and need not be encoded whole
        texts = [pair.source[:longest] for pair in records]
        sources = encode_texts(self.tokenizer, texts)
        targets = encode_texts(self.tokenizer, [pair.target[:longest] for pair in records], side="text_target")
        summarizes = self.summarizes
        if summarizes and (cut := int((sources.lengths > self.length).sum())):
            self.tally.cut[f"sources longer than {self.length} tokens (--max_seq_length)"] += cut
            sources = encode_texts(self.tokenizer, texts, truncation=True, max_length=self.length)
        fits = np.maximum(sources.lengths, targets.lengths) <= self.length
        fits &= [len(target) <= longest and (summarizes or len(source) <= longest) for source, target in records]
        what = "validation pairs, for the loss only," if validation else "pairs"
        self.tally.skipped[f"{what} longer than {self.length} tokens (--max_seq_length)"] += int((~fits).sum())
        return {"input_ids": sources.select(fits), "labels": targets.select(fits)}

    def configure(self, model: PreTrainedModel, table: Table) -> None:
        longest_source, longest_target = token_lengths(table).max(axis=0).tolist()
        settings, positions = model.generation_config, model.config.max_position_embeddings
        limit = min(positions, longest_target + longest_target // 2 + 8)
        if self.options.model_name_or_path:
            # A least length suits the data that the model was trained on before, and would override what it learns now.
            settings.min_length, settings.max_length = None, max(limit, settings.max_length or 0)
            if model.config.trained_length:
                model.config.trained_length = max(model.config.trained_length, longest_source)
        else:
            model.config.trained_length = longest_source
            settings.num_beams, settings.max_length = 4, limit

    def write(self, model: PreTrainedModel, sources: Sequence[str], **options: Any) -> list[str]:
        kind = SummarizationPipeline if self.summarizes else TranslationPipeline
        pipeline = kind(model=model, tokenizer=self.tokenizer, device=model.device)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a young model often fails to stop
            return [result[kind.result_key] for result in pipeline(list(sources), **options)]

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Pair], table: Table, validation: dict[str, Any]
    ) -> dict[str, Any]:
        outputs = self.write(model, [pair.source for pair in records], batch_size=64)
        return text_scores(outputs, [pair.target for pair in records], rouge=self.summarizes)

    def samples(self, model: PreTrainedModel, records: Sequence[Pair]) -> list[str]:
        outputs = self.write(model, [pair.source for pair in records], num_beams=1)
        return [f"{shortened(pair.source)} → {shortened(text)}" for pair, text in zip(records, outputs, strict=True)]

    def snapshot(self, model: PreTrainedModel, record: Pair) -> dict[str, Any] | None:
        source, target = (len(self.tokenizer.encode(text, verbose=False)) for text in record)
        if source > min(_LONGEST_ALIGNED, self.length):
            return super().snapshot(model, record)
        reading = Trace.of(model, self.tokenizer, record.source, most=target + 4)
        weights = np.nan_to_num(reading.attention(model)["cross"].mean((0, 1), dtype=float)).round(3).tolist()
        alignment = {"source": reading.tokens, "output": reading.output_tokens, "weights": weights}
        return {"input": record.source, "output": reading.output, "expected": record.target, "alignment": alignment}
