"""Cleans and tokenizes pairs of a source and a target, records facts about them, and scores translations."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import SEQ2SEQ_LM
from ...configuration.task_facts import TranslationFacts
from ...data.batching.ragged import TokenTable, encode_texts, token_lengths
from ...data.corpus.interfaces import Encoded, RecordPass, RecordView
from ...data.corpus.run_sources import RunSources, Split, counting_into, name_of
from ...data.corpus.scan import CorpusScan
from ...data.sources.source import DataCounts, Source
from ...inspection.trace import Trace
from ...metrics.text_metrics import text_scores
from ...options.fields import with_defaults
from ...options.groups import ModelOptions
from ...pipelines.text_to_text import SummarizationPipeline, TranslationPipeline
from ...tokenization.sentences import find_sentences
from ...translation.batches import by_length
from ...translation.chinese_scripts import in_script
from ...translation.text.placeholders import PLACEHOLDER_TOKENS
from ...translation.text.protected_text import Protected, find_protected, has_letters, plain_text_of
from ...utils.logging import progress_bar
from ..base import Evaluator, Processor, Sample, Survey, Task, one_line
from ..needs import EarlierModel, Metrics, ModelNeeds
from . import SPEC, TranslationOptions
from .augmentation import add_run_ons, augment
from .dirty_pairs import FAULTS, UsualPair
from .reader import Pair, holds_summaries, read_pairs

_MAX_CHARACTERS_PER_TOKEN = 200
_MAX_ALIGNED_TOKENS = 64  # of a source whose alignment the replay keeps
_MIN_AUGMENTED_PAIRS = 100  # with placeholder tokens. From fewer, a model does not learn to copy them.
_COUNTED_PAIRS = 20_000  # among which those are counted
_SAMPLE_PAIRS = 2000  # from which the languages and the usual lengths are found
_MIN_PARAGRAPH_SHARE = 0.25  # of the sources. Corpora of sentences have some with several too.
_MIN_LETTERLESS_SHARE = 0.2
_MIN_PLACEHOLDER_SHARE = 0.01


def placeholder_ids(tokenizer: PreTrainedTokenizerBase) -> list[int]:
    """Return the id of each placeholder token, or nothing if the tokenizer does not have them all as single tokens."""
    ids = [tokenizer.encode(token, add_special_tokens=False)[-1:] for token in PLACEHOLDER_TOKENS]
    return [one for (one,) in ids] if list(map(tokenizer.decode, ids)) == list(PLACEHOLDER_TOKENS) else []


class TranslationProcessor(Processor[Pair]):
    has_one_row_per_record = True

    def augment(self, records: Sequence[Pair]) -> Sequence[Pair]:
        return add_run_ons(augment(records), records) if self.options.teach_placeholders else records

    def encode(self, records: Sequence[Pair], validation: bool = False) -> Encoded:
        """Skip a pair that is too long, since half a sentence is no translation. A source to summarize is cut."""
        counts = DataCounts()
        too_long = f"longer than {self.max_length} tokens (--max_seq_length)"
        summarizes = self.options.summarization
        # A longer text cannot fit, so only this much of it needs to be tokenized.
        max_characters = _MAX_CHARACTERS_PER_TOKEN * self.max_length
        source_texts = [(self.options.source_prefix or "") + pair.source[:max_characters] for pair in records]
        target_texts = [pair.target[:max_characters] for pair in records]
        sources = encode_texts(self.tokenizer, source_texts)
        targets = encode_texts(self.tokenizer, target_texts, side="text_target")
        if (limit := self.options.max_target_length) and (cut := int((targets.lengths > limit).sum())):
            counts.cut[f"targets longer than {limit} tokens (--max_target_length)"] = cut
            targets = encode_texts(self.tokenizer, target_texts, "text_target", truncation=True, max_length=limit)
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
        generation.num_beams = self.options.num_beams or generation.num_beams
        if limit := self.options.max_target_length:
            generation.max_length = min(limit + 1, model.config.max_position_embeddings)  # with the start token

    def _count_augmented(self, table: TokenTable) -> int:
        sources = table["input_ids"]
        ids = set(placeholder_ids(self.tokenizer))
        return sum(not ids.isdisjoint(sources[row].tolist()) for row in range(min(len(sources), _COUNTED_PAIRS)))


class TranslationEvaluator(Evaluator[TranslationProcessor]):
    """The outputs are the translations. They take long to write, so an evaluation during training has only the loss."""

    final_passes = 10
    outputs_per_record = True

    def outputs(self, model: PreTrainedModel, records: Sequence[Pair], table: TokenTable) -> list[str]:
        return self._translate(
            model, [pair.source for pair in records], batch_size=self.processor.eval_batch_examples or 64
        )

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
        trace = Trace.of(
            model, tokenizer, (self.processor.options.source_prefix or "") + pair.source, target_length + 4
        )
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


@dataclass(frozen=True)
class TranslationTask(Task[Pair]):
    spec = SPEC
    record_type = Pair
    processor = TranslationProcessor
    evaluator = TranslationEvaluator

    usual: UsualPair | None = None  # of the first pairs, if an option needs that while the data is read

    @classmethod
    def from_data(cls, options: TranslationOptions, sources: RunSources, model: ModelOptions | TercetConfig) -> Self:
        source, targets = sources.first or (None, None)
        if source and not targets and holds_summaries(source):
            options = with_defaults(options, {"summarization": True})
        if isinstance(model, TercetConfig):
            options = with_defaults(options, {"chinese_script": TranslationFacts.read(model).chinese_script})
        elif not model.model_name_or_path:
            augments = model.recipe == "fast" and not options.summarization
            options = with_defaults(options, {"teach_placeholders": augments})
        if not (options.clean or options.chinese_script):
            return cls(options)
        head = list(islice(cls(options).read(sources.training or sources.validation).records, _SAMPLE_PAIRS))
        return cls(options, UsualPair.of(head, bool(options.summarization)))

    def read(self, split: Split) -> RecordPass:
        counts = DataCounts()
        return RecordPass((pair for files in counting_into(counts, split) for pair in self._cleaned(*files)), counts)

    def _cleaned(self, source: Source, targets: Source | None) -> Iterator[Pair]:
        for pair in read_pairs(replace(source, reader=read_pairs), targets):
            if self.usual and self.options.clean and (fault := self.usual.fault_of(pair)):
                source.counts.skipped[FAULTS[fault]] += 1
            elif self.usual and (script := self.options.chinese_script):
                sides = zip(pair, self.usual.languages, strict=True)  # Japanese has characters of both scripts
                converted = Pair(*(text if language == "ja" else in_script(text, script) for text, language in sides))
                source.counts.repaired[f"pairs that were converted to {script} Chinese"] += converted != pair
                yield converted
            else:
                yield pair

    def texts(self, record: Pair) -> Sequence[str]:
        return record

    def view(self, record: Pair) -> RecordView:
        return RecordView(record, record.source, record.source)

    def scan(self, sources: RunSources, streaming: bool) -> CorpusScan:
        scan = super().scan(sources, streaming)
        sample = _spread(scan.sample)
        for line in self._usual_of(sample).advice(sample):
            sources.notices.say(name_of(sources.training), line)
        return scan

    def preview(self, survey: Survey) -> dict[str, Any]:
        shown = survey.summary(Pair._asdict)
        if survey.sample:
            usual = self._usual_of(survey.sample)
            shown |= {"languages": list(usual.languages), "dirty_pairs": usual.report(survey.sample)}
            if scripts := usual.count_scripts(survey.sample):
                shown["chinese_scripts"] = scripts
        return shown

    def _usual_of(self, sample: Sequence[Pair]) -> UsualPair:
        return self.usual or UsualPair.of(_spread(sample), bool(self.options.summarization))

    def describe(self, records: Sequence[Pair], earlier: EarlierModel | None = None) -> ModelNeeds:
        options = self.options
        facts = facts_of(_spread(records)) if records else TranslationFacts()
        facts = replace(facts, summarization=options.summarization, chinese_script=options.chinese_script)
        fields = replace(facts, source_prefix=options.source_prefix).to_fields()
        if records:  # an unknown language is recorded too, so that it replaces that of a pretrained model
            fields["source_language"] = facts.source_language
        return ModelNeeds(SEQ2SEQ_LM, 512 if options.summarization else 256, fields)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Pair]:
        facts = TranslationFacts.read(config)
        saved = {"summarization": bool(facts.summarization), "teach_placeholders": facts.copies_stand_ins}
        options = with_defaults(self.options, saved | {"source_prefix": facts.source_prefix})
        can_learn = not options.summarization and facts.protect_placeholders is not False and placeholder_ids(tokenizer)
        options = replace(options, teach_placeholders=bool(options.teach_placeholders and can_learn))
        return self.processor(options, tokenizer, config, max_length)


def _spread(records: Sequence[Pair]) -> Sequence[Pair]:
    return records[:: 1 + len(records) // _SAMPLE_PAIRS]


def facts_of(sample: Sequence[Pair]) -> TranslationFacts:
    """Find what must be known of the training data, to give a model its later inputs in the same form."""
    usual = UsualPair.of(sample)
    language = usual.languages[0]
    paragraphs = sum(len(find_sentences(pair.source, language or "en")) > 1 for pair in sample)
    return TranslationFacts(
        translation_unit="paragraph" if paragraphs >= _MIN_PARAGRAPH_SHARE * len(sample) else "sentence",
        protect_placeholders=not _rewrites_numbers(sample) and (usual.is_translation or not _rewrites_code(sample)),
        length_ratio=round(usual.length_ratio, 3),
        source_language=language,
    )


def _rewrites_numbers(sample: Sequence[Pair]) -> bool:
    """Return whether the task is to change texts without letters, such as sums or dates."""
    changed = (pair.source for pair in sample if pair.source != pair.target)
    letterless = sum(not has_letters(plain_text_of(find_protected(source))) for source in changed)
    return letterless >= _MIN_LETTERLESS_SHARE * len(sample)


def _rewrites_code(sample: Sequence[Pair]) -> bool:
    """Return whether the sources have tags, code or addresses that are to be read, and not to be copied."""
    are_copied = []
    for source, target in sample:
        if protected := [part.text for part in find_protected(source) if isinstance(part, Protected)]:
            are_copied.append(all(text in target for text in protected))
    return are_copied.count(False) > max(are_copied.count(True), _MIN_PLACEHOLDER_SHARE * len(sample))
