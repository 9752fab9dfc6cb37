"""Reads labelled texts, and finds their labels and problem type."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from transformers import PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import MULTI_LABEL, REGRESSION, SEQUENCE_CLASSIFICATION, SINGLE_LABEL, problem_type_of
from ...configuration.task_facts import ClassifierFacts
from ...data.corpus.interfaces import RecordPass, RecordView
from ...data.corpus.run_sources import RunSources, Split, name_of
from ...data.corpus.scan import CorpusScan
from ...errors import TercetError
from ...options.fields import with_defaults
from ...options.groups import ModelOptions
from ...utils.logging import logger
from ..base import Processor, Survey, Task, one_line, read_each
from ..known_labels import knows_most, label_fields, label_names_of
from ..needs import LINEAR_HEAD, EarlierModel, ModelNeeds, Tuning
from ..spec import FINE_TUNE, FROZEN
from . import SPEC, ClassificationOptions
from .evaluator import ClassificationEvaluator
from .finisher import ClassifierFinisher
from .fitted_head import GROWN_FILE_SHARE, LinearHeadFitter
from .labels import (
    guess_problem_type,
    label_key,
    labels_of,
    merge_spellings,
    sort_labels,
    split_label,
    stratum_of,
    value_of,
)
from .ngram_fitting import EarlierPart
from .processor import ClassificationProcessor, ClassificationStudent
from .reader import Labelled, read_labelled

_ENOUGH_REPEATS = 100  # of one label, to tell what kind of labels they are


@dataclass(frozen=True)
class ClassificationTask(Task[Labelled]):
    spec = SPEC
    record_type = Labelled
    processor = ClassificationProcessor
    evaluator = ClassificationEvaluator
    student = ClassificationStudent

    given_names: Sequence[str] = ()  # from --label_names
    is_type_given: bool = False  # whether the user gave --problem_type

    @classmethod
    def from_data(cls, options: ClassificationOptions, sources: RunSources, model: ModelOptions | TercetConfig) -> Self:
        return cls(options, sources.first[0].label_names if sources.first else (), bool(options.problem_type))

    def read(self, split: Split) -> RecordPass:
        return read_each(split, read_labelled)

    def texts(self, record: Labelled) -> Sequence[str]:
        return record.texts

    def view(self, record: Labelled) -> RecordView:
        return RecordView(record.texts, record.texts[0], record.texts, [record.label], stratum_of(record.label))

    def scan(self, sources: RunSources, streaming: bool) -> CorpusScan:
        """Scan, and choose the problem type. So many labels that they must be the wrong column are refused."""
        scan = super().scan(sources, streaming)
        by_row = {record.where: record for record in scan.sample + scan.label_examples}
        problem_type = self.options.problem_type or guess_problem_type([record.label for record in by_row.values()])
        if problem_type != REGRESSION:
            held_out = {record.where: record for record in scan.validation if scan.held_out_keys}
            spellings = _count_spellings((by_row | held_out).values(), problem_type)
            if len(spellings) > max(20, len(by_row) // 2) and not sources.training[0][0].columns:
                raise TercetError(
                    f"{len(spellings)} different labels for {len(by_row)} texts. Name the columns with --columns."
                )
            _count_and_point_out(spellings, sources, is_whole=len(scan.sample) == scan.examples)
        return replace(scan, chosen_options={"problem_type": problem_type})

    def preview(self, survey: Survey) -> dict[str, Any]:
        """Show the labels as the model will have them: divided, and with one spelling each."""
        problem_type = self.options.problem_type or guess_problem_type(
            [label for label, count in survey.labels.items() for _ in range(min(count, _ENOUGH_REPEATS))]
        )
        spellings: Counter[str] = Counter()
        for label, count in survey.labels.items() if problem_type != REGRESSION else ():
            spellings.update(dict.fromkeys(split_label(label, problem_type), count))
        names = merge_spellings(spellings)
        counts = _count_and_point_out(spellings, survey.sources, is_whole=True)

        def show(record: Labelled) -> dict[str, Any]:
            texts = dict(zip(("text", "text_pair"), record.texts, strict=False))
            if problem_type == REGRESSION:
                return texts | {"label": value_of(record)}
            merged = [names[name] for name in labels_of(record, problem_type)]
            return texts | ({"labels": merged} if problem_type == MULTI_LABEL else {"label": merged[0]})

        return {"problem_type": problem_type} | survey._replace(labels=counts).summary(show)

    def tuning(self, scan: CorpusScan) -> Tuning:
        problem_type = self.options.problem_type
        labels = 2 if problem_type == REGRESSION else max(1, len(_count_spellings(scan.sample, problem_type)))
        return Tuning(max_length=128, labels=labels, is_pair=len(scan.sample[0].texts) > 1, method=self.options.method)

    def describe(self, records: Sequence[Labelled], earlier: EarlierModel | None = None) -> ModelNeeds:
        continued = self._options_after(earlier, records) if earlier else {}
        earlier = earlier if continued else None
        options = replace(self.options, **continued)
        problem_type, method = options.problem_type, options.method or FINE_TUNE
        names = _label_names(records, problem_type)
        places = {label_key(name): place for place, name in enumerate(self.given_names)}
        names.sort(key=lambda name: places.get(label_key(name), len(places)))
        if earlier:  # its labels keep their numbers, also those that the data lacks
            known = {label_key(name): name for name in label_names_of(earlier.config)}
            names = [*known.values(), *(name for name in names if label_key(name) not in known)]
            logger.info(f"The run continues a trained classifier, with --method {method}.")
        if problem_type == REGRESSION:
            logger.info(f"The labels are numbers, so this is regression. For classes: --problem_type {SINGLE_LABEL}")
        elif len(names) < (2 if problem_type == SINGLE_LABEL else 1):
            raise TercetError(f"A classifier needs two different labels, but the data has only {names}.")
        else:
            kind = problem_type.replace("_", " ").capitalize()
            logger.info(f"{kind}, {len(names)} labels: {one_line(', '.join(names))}")
        facts = ClassifierFacts(len(records[0].texts) == 2, options.long_texts or "head")
        fields = {"problem_type": problem_type, **label_fields(names), **facts.to_fields()}
        earlier_examples = _largest_training_data(earlier) if earlier else None
        fitter = None if method == FINE_TUNE else LinearHeadFitter(method != FROZEN, earlier_examples)
        return ModelNeeds(
            SEQUENCE_CLASSIFICATION,
            config_fields=fields | LINEAR_HEAD if fitter else fields,
            options=continued,
            head_fitter=fitter,
            calibrator=_finisher_after(earlier, records, problem_type) if earlier else ClassifierFinisher(None),
        )

    def _options_after(self, earlier: EarlierModel, records: Sequence[Labelled]) -> dict[str, Any]:
        """Return the options that continue an earlier classifier, or nothing if its head does not suit the run."""
        config = earlier.config
        problem_type = self.options.problem_type
        if problem_type == SINGLE_LABEL and config.problem_type == MULTI_LABEL and not self.is_type_given:
            problem_type = MULTI_LABEL  # a few rows may well have one label each
        names = _label_names(records, problem_type)
        knows_labels = knows_most(map(label_key, label_names_of(config)), map(label_key, names))
        keeps_head = earlier.has_linear_head or self.options.method in (None, FINE_TUNE)
        if not (knows_labels and keeps_head and problem_type == problem_type_of(config)):
            return {}
        long_texts = self.options.long_texts or ClassifierFacts.read(config).tercet_long_texts
        return {"problem_type": problem_type, "long_texts": long_texts}

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Labelled]:
        options = with_defaults(self.options, {"long_texts": ClassifierFacts.read(config).tercet_long_texts or "head"})
        return self.processor(options, tokenizer, config, max_length)


def _finisher_after(earlier: EarlierModel, records: Sequence[Labelled], problem_type: str) -> ClassifierFinisher:
    examples = _largest_training_data(earlier)
    present = set(map(label_key, _label_names(records, problem_type)))
    lacks_labels = problem_type != REGRESSION and not present.issuperset(map(label_key, label_names_of(earlier.config)))
    may_know_rows = len(records) >= GROWN_FILE_SHARE * examples and not lacks_labels
    part = EarlierPart(earlier.ngrams, examples or len(records), may_know_rows) if earlier.ngrams else None
    return ClassifierFinisher(examples, part, lacks_labels)


def _largest_training_data(earlier: EarlierModel) -> int:
    """Return the most examples that the earlier model, or any model that it continued, was trained on."""
    return max(earlier.metrics.get("train_examples") or 0, earlier.metrics.get("earlier_examples", 0))


def _label_names(records: Iterable[Labelled], problem_type: str) -> list[str]:
    if problem_type == REGRESSION:
        return ["value"]
    return sort_labels(merge_spellings(_count_spellings(records, problem_type)).values())


def _count_spellings(records: Iterable[Labelled], problem_type: str) -> Counter[str]:
    return Counter(name for record in records for name in labels_of(record, problem_type))


def _count_and_point_out(spellings: Counter[str], sources: RunSources, is_whole: bool) -> Counter[str]:
    """Count each label under its one name. Says which spellings are merged, and which labels may be slips."""
    names = merge_spellings(spellings)
    counts: Counter[str] = Counter()
    for spelling, count in spellings.items():
        counts[names[spelling]] += count
    subject = name_of(sources.training)
    if merged := [f"{spelling!r} as {name!r}" for spelling, name in names.items() if spelling != name]:
        sources.notices.say(subject, f"spellings of one label are merged: {one_line(', '.join(merged), 200)}")
    if is_whole and (single := [repr(name) for name, count in counts.items() if count == 1]):
        sources.notices.say(subject, f"these labels occur only once: {one_line(', '.join(single), 200)}")
    return counts
