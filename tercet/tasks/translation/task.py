"""Reads, tokenizes and scores pairs of a source and a target."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import SEQ2SEQ_LM
from ...data.batching.ragged import TokenTable, encode_texts, token_lengths
from ...data.corpus.interfaces import Encoded
from ...data.corpus.run_sources import RunSources, name_of
from ...data.corpus.scan import CorpusScan
from ...data.sources.source import DataCounts, Source
from ...inspection.trace import Trace
from ...metrics.text_metrics import text_scores
from ...options.fields import with_defaults, without_none
from ...options.groups import ModelOptions
from ...pipelines.text_to_text import SummarizationPipeline, TranslationPipeline
from ...translation.batches import BATCHES_PER_STEP, by_length
from ...translation.languages import in_script
from ...translation.text.placeholders import PLACEHOLDER_TOKENS
from ...utils.logging import progress_bar
from ..base import Metrics, ModelNeeds, Processor, Task, one_line
from . import SPEC, TranslationOptions
from .augmentation import add_run_ons, augment
from .dirty_pairs import FAULTS, UsualPair
from .reader import Pair, holds_summaries, read_pairs
from .recorded_facts import facts_to_record

_MAX_CHARACTERS_PER_TOKEN = 200
_MAX_ALIGNED_TOKENS = 64  # of a source whose alignment the replay keeps
_SAMPLE_PAIRS = 2000  # from which the languages and the usual lengths are found
_MIN_TAUGHT_PAIRS = 100  # with stand-ins. From fewer, a model does not learn to copy them.


@dataclass(frozen=True)
class TranslationTask(Task[Pair]):
    spec = SPEC
    record_type = Pair

    usual: UsualPair | None = None  # of the first pairs, if an option needs that while the data is read

    @classmethod
    def from_data(cls, options: TranslationOptions, sources: RunSources, model_options: ModelOptions) -> Task[Pair]:
        source, targets = sources.first or (None, None)
        if source and not targets and holds_summaries(source):
            options = with_defaults(options, {"summarization": True})
        if not model_options.model_name_or_path:
            teaches = model_options.recipe == "fast" and not options.summarization
            options = with_defaults(options, {"teach_placeholders": teaches})
        if not (options.clean or options.chinese_script):
            return cls(options)
        head = list(islice(cls(options).read_split(sources.training or sources.validation).records, _SAMPLE_PAIRS))
        return cls(options, UsualPair.of(head, bool(options.summarization)))

    @classmethod
    def for_model(cls, options: TranslationOptions, sources: RunSources, config: TercetConfig) -> Task[Pair]:
        options = with_defaults(options, {"chinese_script": getattr(config, "chinese_script", None)})
        return super().for_model(options, sources, config)

    def read(self, source: Source, targets: Source | None) -> Iterator[Pair]:
        for pair in read_pairs(source, targets):
            if self.usual and self.options.clean and (fault := self.usual.fault_of(pair)):
                source.counts.skipped[FAULTS[fault]] += 1
            elif self.usual and (script := self.options.chinese_script):
                sides = zip(pair, self.usual.languages, strict=True)  # Japanese has characters of both scripts
                converted = Pair(*(text if language == "ja" else in_script(text, script) for text, language in sides))
                source.counts.repaired[f"pairs that were converted to {script} Chinese"] += converted != pair
                yield converted
            else:
                yield pair

    def scan(self, sources: RunSources, streaming: bool) -> CorpusScan:
        scan = super().scan(sources, streaming)
        sample = _spread(scan.sample)
        for line in self._usual_of(sample).advice(sample):
            sources.notices.say(name_of(sources.training), line)
        return scan

    def find_faults(self, sample: Sequence[Pair]) -> dict[str, Any]:
        usual = self._usual_of(sample)
        scripts = usual.count_scripts(sample)
        found = {"languages": list(usual.languages), "dirty_pairs": usual.report(sample)}
        return found | {"chinese_scripts": scripts} if scripts else found

    def _usual_of(self, sample: Sequence[Pair]) -> UsualPair:
        return self.usual or UsualPair.of(_spread(sample), bool(self.options.summarization))

    def texts(self, record: Pair) -> Sequence[str]:
        return record

    def input_key(self, record: Pair) -> Hashable:
        return record.source

    def show(self, record: Pair) -> dict[str, Any]:
        return record._asdict()

    def describe(self, records: Sequence[Pair]) -> ModelNeeds:
        summarization = self.options.summarization
        config_fields = without_none({"summarization": summarization, "chinese_script": self.options.chinese_script})
        if records:
            config_fields |= facts_to_record(_spread(records))
        return ModelNeeds(SEQ2SEQ_LM, 512 if summarization else 256, config_fields)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Pair]:
        options = with_defaults(self.options, {"summarization": getattr(config, "summarization", False)})
        teaches = options.teach_placeholders
        teaches = getattr(config, "copies_stand_ins", False) if teaches is None else teaches
        can_learn = (
            not options.summarization and getattr(config, "protect_placeholders", True) and _stand_in_ids(tokenizer)
        )
        options = replace(options, teach_placeholders=bool(teaches and can_learn))
        return TranslationProcessor(options, tokenizer, config, max_length)


def _spread(records: Sequence[Pair]) -> Sequence[Pair]:
    return records[:: 1 + len(records) // _SAMPLE_PAIRS]


def _stand_in_ids(tokenizer: PreTrainedTokenizerBase) -> list[int]:
    """Return the token of each stand-in, or nothing if the tokenizer does not have them all as single tokens."""
    ids = [tokenizer.encode(stand_in, add_special_tokens=False)[-1:] for stand_in in PLACEHOLDER_TOKENS]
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

    def before_training(self, model: PreTrainedModel, table: TokenTable, pretrained: bool) -> None:
        longest_source, longest_target = token_lengths(table).max(axis=0).tolist()
        model.config.copies_stand_ins = self.options.teach_placeholders and (
            getattr(model.config, "copies_stand_ins", False) or self._count_taught(table) >= _MIN_TAUGHT_PAIRS
        )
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

    def _count_taught(self, table: TokenTable) -> int:
        """Count the sources that have a stand-in, among the first ones."""
        sources = table["input_ids"]
        ids = set(_stand_in_ids(self.tokenizer))
        return sum(not ids.isdisjoint(sources[row].tolist()) for row in range(min(len(sources), 10 * _SAMPLE_PAIRS)))

    def translate(self, model: PreTrainedModel, sources: Sequence[str], **options: Any) -> list[str]:
        kind = SummarizationPipeline if self.options.summarization else TranslationPipeline
        pipeline = kind(model=model, tokenizer=self.tokenizer, device=model.device)
        step = BATCHES_PER_STEP * options.get("batch_size", pipeline.default_batch_size)
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),  # a young model often fails to stop
            progress_bar(desc="Translating", total=len(sources), unit=" texts", leave=False, delay=5) as bar,
        ):
            results = by_length(partial(pipeline, **options), sources, pipeline.count_tokens, step, bar)
            return [result[pipeline.result_key] for result in results]

    def outputs(self, model: PreTrainedModel, records: Sequence[Pair]) -> list[str]:
        return self.translate(model, [pair.source for pair in records], batch_size=64)

    def score_outputs(self, records: Sequence[Pair], outputs: Sequence[str]) -> Metrics:
        return text_scores(list(outputs), [pair.target for pair in records], rouge=self.options.summarization)

    def samples(self, model: PreTrainedModel, records: Sequence[Pair]) -> list[str]:
        outputs = self.translate(model, [pair.source for pair in records], num_beams=1)
        return [f"{one_line(pair.source)} → {one_line(text)}" for pair, text in zip(records, outputs, strict=True)]

    def snapshot(self, model: PreTrainedModel, record: Pair) -> dict[str, Any] | None:
        source_length, target_length = (len(self.tokenizer.encode(text, verbose=False)) for text in record)
        if source_length > min(_MAX_ALIGNED_TOKENS, self.max_length):
            return super().snapshot(model, record)
        trace = Trace.of(model, self.tokenizer, record.source, target_length + 4)
        weights = np.nan_to_num(trace.attention(model)["cross"].mean((0, 1), dtype=float)).round(3).tolist()
        alignment = {"source": trace.tokens, "output": trace.output_tokens, "weights": weights}
        return {"input": record.source, "output": trace.output, "expected": record.target, "alignment": alignment}
