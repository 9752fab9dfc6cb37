"""Reads and cleans pairs of a source and a target, and finds what a model must record about them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

from transformers import PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import SEQ2SEQ_LM
from ...configuration.saved_facts import TranslationFacts
from ...data.corpus.interfaces import RecordPass, RecordView
from ...data.corpus.run_sources import RunSources, Split, counting_into, name_of
from ...data.corpus.scan import CorpusScan
from ...data.sources.source import DataCounts, Source
from ...options.fields import with_defaults
from ...options.groups import ModelOptions
from ...tokenization.sentences import find_sentences
from ...translation.chinese_scripts import in_script
from ...translation.text.protected_text import Protected, find_protected, has_letters, plain_text_of
from ..base import Processor, Survey, Task
from ..needs import EarlierModel, ModelNeeds
from . import SPEC, TranslationOptions
from .dirty_pairs import FAULTS, UsualPair
from .processor import TranslationEvaluator, TranslationProcessor, placeholder_ids
from .reader import Pair, holds_summaries, read_pairs

_SAMPLE_PAIRS = 2000  # from which the languages and the usual lengths are found
_MIN_PARAGRAPH_SHARE = 0.25  # of the sources. Corpora of sentences have some with several too.
_MIN_LETTERLESS_SHARE = 0.2
_MIN_PLACEHOLDER_SHARE = 0.01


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
        fields = facts.to_fields()
        if records:  # an unknown language is recorded too, so that it replaces that of a pretrained model
            fields["source_language"] = facts.source_language
        return ModelNeeds(SEQ2SEQ_LM, 512 if options.summarization else 256, fields)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Pair]:
        facts = TranslationFacts.read(config)
        saved = {"summarization": bool(facts.summarization), "teach_placeholders": facts.copies_stand_ins}
        options = with_defaults(self.options, saved)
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
