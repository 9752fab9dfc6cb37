"""Tokenizes pairs of a source and a target, and scores a model's translations of the sources."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.saved_facts import TranslationFacts
from ...data.batching.ragged import TokenTable, encode_texts, token_lengths
from ...data.corpus.interfaces import Encoded
from ...data.sources.source import DataCounts
from ...inspection.trace import Trace
from ...metrics.text_metrics import text_scores
from ...pipelines.text_to_text import SummarizationPipeline, TranslationPipeline
from ...translation.batches import by_length
from ...translation.text.placeholders import PLACEHOLDER_TOKENS
from ...utils.logging import progress_bar
from ..base import Evaluator, Processor, Sample, one_line
from ..needs import Metrics
from .augmentation import add_run_ons, augment
from .reader import Pair

_MAX_CHARACTERS_PER_TOKEN = 200
_MAX_ALIGNED_TOKENS = 64  # of a source whose alignment the replay keeps
_MIN_AUGMENTED_PAIRS = 100  # with placeholder tokens. From fewer, a model does not learn to copy them.
_COUNTED_PAIRS = 20_000  # among which those are counted


def placeholder_ids(tokenizer: PreTrainedTokenizerBase) -> list[int]:
    """Return the id of each placeholder token, or nothing if the tokenizer does not have them all as single tokens."""
    ids = [tokenizer.encode(token, add_special_tokens=False)[-1:] for token in PLACEHOLDER_TOKENS]
    return [one for (one,) in ids] if list(map(tokenizer.decode, ids)) == list(PLACEHOLDER_TOKENS) else []


class TranslationProcessor(Processor[Pair]):
    has_one_row_per_record = True

    def encode(self, records: Sequence[Pair], validation: bool = False) -> Encoded:
        """Skip a pair that is too long, since half a sentence is no translation. A source to summarize is cut."""
        if self.options.teach_placeholders and not validation:
            records = add_run_ons(augment(records), records)
        counts = DataCounts()
        too_long = f"longer than {self.max_length} tokens (--max_seq_length)"
        summarizes = self.options.summarization
        # A longer text cannot fit, so only this much of it needs to be tokenized.
        max_characters = _MAX_CHARACTERS_PER_TOKEN * self.max_length
        source_texts = [pair.source[:max_characters] for pair in records]
        sources = encode_texts(self.tokenizer, source_texts)
        targets = encode_texts(self.tokenizer, [pair.target[:max_characters] for pair in records], side="text_target")
        if summarizes and (cut := int((sources.lengths > self.max_length).sum())):
            counts.cut[f"sources {too_long}"] = cut
            sources = encode_texts(self.tokenizer, source_texts, truncation=True, max_length=self.max_length)
        fits = np.maximum(sources.lengths, targets.lengths) <= self.max_length
        fits &= [len(pair.target) <= max_characters for pair in records]
        fits &= [summarizes or len(pair.source) <= max_characters for pair in records]
        what = "validation pairs, for the loss only," if validation else "pairs"
        counts.skipped[f"{what} {too_long}"] = int((~fits).sum())
        return Encoded({"input_ids": sources.select(fits), "labels": targets.select(fits)}, counts)

    def prepare_model(self, model: PreTrainedModel, table: TokenTable, pretrained: bool) -> None:
        copies = self.options.teach_placeholders and (
            TranslationFacts.read(model.config).copies_stand_ins or self._count_augmented(table) >= _MIN_AUGMENTED_PAIRS
        )
        model.config.update(TranslationFacts(copies_stand_ins=copies).to_fields())
        longest_source, longest_target = token_lengths(table).max(axis=0).tolist()
        generation = model.generation_config
        output_limit = min(model.config.max_position_embeddings, longest_target + longest_target // 2 + 8)
        if pretrained:
            generation.min_length = None  # it suits the model's earlier data, and would override what is learnt now
            generation.max_length = max(output_limit, generation.max_length or 0)
            if model.config.trained_length:
                model.config.trained_length = max(model.config.trained_length, longest_source)
        else:
            generation.num_beams = 4
            generation.max_length = output_limit
            model.config.trained_length = longest_source

    def _count_augmented(self, table: TokenTable) -> int:
        sources = table["input_ids"]
        ids = set(placeholder_ids(self.tokenizer))
        return sum(not ids.isdisjoint(sources[row].tolist()) for row in range(min(len(sources), _COUNTED_PAIRS)))


class TranslationEvaluator(Evaluator[TranslationProcessor]):
    """The outputs are the translations. They take long to write, so an evaluation during training has only the loss."""

    final_passes = 10
    outputs_per_record = True

    def outputs(self, model: PreTrainedModel, records: Sequence[Pair], table: TokenTable) -> list[str]:
        return self._translate(model, [pair.source for pair in records], batch_size=64)

    def score(self, records: Sequence[Pair], outputs: Sequence[str]) -> Metrics:
        return text_scores(outputs, [pair.target for pair in records], rouge=self.processor.options.summarization)

    def samples(self, model: PreTrainedModel, records: Sequence[Pair], traced: bool = False) -> list[Sample]:
        if traced and (aligned := self._aligned(model, records[0])):
            return [aligned]
        return list(map(_sample, records, self._translate(model, [pair.source for pair in records], num_beams=1)))

    def _aligned(self, model: PreTrainedModel, pair: Pair) -> Sample | None:
        """Return the sample with the decoder's attention to the source. Returns None if the source is too long."""
        tokenizer = self.processor.tokenizer
        source_length, target_length = (len(tokenizer.encode(text, verbose=False)) for text in pair)
        if source_length > min(_MAX_ALIGNED_TOKENS, self.processor.max_length):
            return None
        trace = Trace.of(model, tokenizer, pair.source, target_length + 4)
        weights = np.nan_to_num(trace.attention(model)["cross"].mean((0, 1), dtype=float)).round(3).tolist()
        sample = _sample(pair, trace.output)
        sample.frame["alignment"] = {"source": trace.tokens, "output": trace.output_tokens, "weights": weights}
        return sample

    def _translate(self, model: PreTrainedModel, sources: Sequence[str], **options: Any) -> list[str]:
        kind = SummarizationPipeline if self.processor.options.summarization else TranslationPipeline
        pipeline = kind(model=model, tokenizer=self.processor.tokenizer, device=model.device)
        step = pipeline.batches_at_once * options.get("batch_size", pipeline.default_batch_size)
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),  # a young model often fails to stop
            progress_bar(desc="Translating", total=len(sources), unit=" texts", leave=False, delay=5) as bar,
        ):
            results = by_length(partial(pipeline, **options), sources, pipeline.count_tokens, step, bar)
            return [result[pipeline.result_key] for result in results]


def _sample(pair: Pair, output: str) -> Sample:
    frame = {"input": pair.source, "output": output, "expected": pair.target}
    return Sample(f"{one_line(pair.source)} → {one_line(output)}", frame)
