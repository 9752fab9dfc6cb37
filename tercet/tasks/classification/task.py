"""Reads labelled texts, and finds their labels and problem type."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from transformers import PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import MULTI_LABEL, REGRESSION, SEQUENCE_CLASSIFICATION, SINGLE_LABEL, problem_type_of
from ...data.cells import as_number
from ...data.corpus.run_sources import RunSources, name_of
from ...data.corpus.scan import CorpusScan
from ...data.sources.source import Source
from ...errors import TercetError
from ...modeling.flops import FORWARD_SHARE, TokenFlops
from ...options.groups import ModelOptions
from ...utils.logging import logger
from ..base import EarlierModel, ModelNeeds, Processor, Task, label_fields, one_line
from ..known_labels import knows_most, label_names_of
from ..public_models import NEED_STEPS, PublicModel, Start, starts_for_encoding, starts_for_tuning
from . import FINE_TUNE, FROZEN, HEAD_FIRST, SPEC, ClassificationOptions
from .fitted_head import LINEAR_HEAD
from .labels import guess_problem_type, label_key, labels_of, merge_spellings, sort_labels, split_label, value_of
from .prediction import LONG_TEXTS_FIELD
from .processor import ClassificationProcessor
from .reader import Labelled, read_labelled

_FEW_EXAMPLES = 1000
_FEW_PER_LABEL = 40
_SHORT_LENGTH = 128  # under a time limit, more examples teach more than longer ones
_SHORTEST_LENGTH = 64  # where there is no time for an epoch
_READ_LENGTH = 256  # a model that was trained on short crops still gains from reading more
_ENOUGH_REPEATS = 100  # of one label, to tell what kind of labels they are


@dataclass(frozen=True)
class ClassificationTask(Task[Labelled]):
    spec = SPEC
    record_type = Labelled

    given_names: Sequence[str] = ()  # from --label_names

    @classmethod
    def from_data(cls, options: ClassificationOptions, sources: RunSources, model_options: ModelOptions) -> Self:
        return cls(options, sources.first[0].label_names if sources.first else ())

    def read(self, source: Source, targets: Source | None) -> Iterator[Labelled]:
        return read_labelled(source)

    def texts(self, record: Labelled) -> Sequence[str]:
        return record.texts

    def labels(self, record: Labelled) -> Iterable[Hashable]:
        return [record.label]

    def label_names(self, record: Labelled) -> Iterable[Hashable]:
        return [record.label]

    def summarize(self, records: Sequence[Labelled], labels: Counter[Any], sources: RunSources) -> dict[str, Any]:
        """Show the labels as the model will have them: divided, and with one spelling each."""
        problem_type = self.options.problem_type or guess_problem_type(
            [label for label, count in labels.items() for _ in range(min(count, _ENOUGH_REPEATS))]
        )
        spellings: Counter[str] = Counter()
        for label, count in labels.items() if problem_type != REGRESSION else ():
            spellings.update(dict.fromkeys(split_label(label, problem_type), count))
        names = merge_spellings(spellings)
        counts = _count_and_point_out(spellings, sources, is_whole=True)

        def show(record: Labelled) -> dict[str, Any]:
            texts = dict(zip(("text", "text_pair"), record.texts, strict=False))
            if problem_type == REGRESSION:
                return texts | {"label": value_of(record)}
            merged = [names[name] for name in labels_of(record, problem_type)]
            return texts | ({"labels": merged} if problem_type == MULTI_LABEL else {"label": merged[0]})

        return {"problem_type": problem_type, "records": list(map(show, records)), "labels": dict(counts.most_common())}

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

    def stratum(self, record: Labelled) -> Hashable:
        label = record.label
        return label_key(label) if isinstance(label, str) and not (as_number(label) or 0) % 1 else None

    def choose_starts(self, scan: CorpusScan, language: str | None, flops: float, must_take_steps: bool) -> list[Start]:
        """Fit a head to a frozen encoder if there are few examples of each label. A pair of texts needs fine-tuning."""
        examples = scan.examples + (len(scan.validation) if scan.held_out_keys else 0)
        labels = (
            2
            if self.options.problem_type == REGRESSION
            else len(_count_spellings(scan.sample, self.options.problem_type))
        )
        is_few = examples <= max(_FEW_EXAMPLES, _FEW_PER_LABEL * labels) and len(scan.sample[0].texts) == 1
        method = self.options.method or (FROZEN if is_few and not must_take_steps else FINE_TUNE)
        tokens = self.estimate_tokens(scan, _SHORT_LENGTH)
        if method == FROZEN:
            starts = starts_for_encoding(language, tokens * examples / scan.examples, flops, labels)
        else:
            starts = starts_for_tuning(language, tokens, flops)

        def lengths(model: PublicModel) -> dict[str, int]:
            if flops == math.inf:
                return {}
            if method == FROZEN or len(scan.sample[0].texts) > 1:
                return {"max_seq_length": _SHORT_LENGTH}
            epochs = flops / (tokens * model.flops().in_blocks(model.layers // 2))
            return {"max_seq_length": _READ_LENGTH, "crop_length": _SHORTEST_LENGTH if epochs < 1 else _SHORT_LENGTH}

        return [Start(model, options | {"method": method} | lengths(model)) for model, options in starts]

    def continuing(self, earlier: EarlierModel, scan: CorpusScan, given: Mapping[str, Any], flops: float) -> Self:
        """Keep the earlier classifier's labels and its method, if it knows most of the labels of the data."""
        config = earlier.config
        problem_type = self.options.problem_type
        if problem_type == SINGLE_LABEL and config.problem_type == MULTI_LABEL and "problem_type" not in given:
            problem_type = MULTI_LABEL  # a few rows may well have one label each
        names = _label_names(scan.sample + scan.label_examples, problem_type)
        has_linear_head = all(getattr(config, name, None) == value for name, value in LINEAR_HEAD.items())
        method = self.options.method
        if method is None and has_linear_head and not earlier.metrics.get("steps"):
            tokens = self.estimate_tokens(scan, config.input_length)
            has_time = tokens * FORWARD_SHARE * TokenFlops.of_shape(config.to_dict()).in_blocks() <= flops
            method = FROZEN if has_time and _is_in_memory(scan) and not given.keys() & NEED_STEPS else HEAD_FIRST
        knows_labels = knows_most(map(label_key, label_names_of(config)), map(label_key, names))
        keeps_head = has_linear_head or method in (None, FINE_TUNE)
        if not (knows_labels and keeps_head and problem_type == problem_type_of(config)):
            return self.with_defaults({"method": method})
        options = replace(self.options, method=method, problem_type=problem_type)
        task = replace(self, options=options, earlier=earlier)
        return task.with_defaults({"long_texts": getattr(config, LONG_TEXTS_FIELD, None)})

    def hurried_student_options(self, scan: CorpusScan) -> dict[str, Any]:
        return {"crop_length": _SHORTEST_LENGTH} if len(scan.sample[0].texts) == 1 else {}

    @property
    def takes_steps(self) -> bool:
        return self.options.method != FROZEN

    def final_scan(self, scan: CorpusScan) -> CorpusScan:
        """A frozen encoder is cross-validated, so the examples that were held out are trained on too."""
        if self.takes_steps:
            return scan
        if not _is_in_memory(scan):
            raise TercetError(f"--method {FROZEN} holds all examples in memory, and these are too many. Leave it out.")
        if not scan.held_out_keys:
            return scan
        records = scan.sample + scan.validation
        return replace(
            scan, examples=len(records), sample=records, validation=records, held_out_keys=[], is_cross_validated=True
        )

    def describe(self, records: Sequence[Labelled]) -> ModelNeeds:
        problem_type = self.options.problem_type
        names = _label_names(records, problem_type)
        places = {label_key(name): place for place, name in enumerate(self.given_names)}
        names.sort(key=lambda name: places.get(label_key(name), len(places)))
        if self.earlier:  # its labels keep their numbers, also those that the data lacks
            known = {label_key(name): name for name in label_names_of(self.earlier.config)}
            names = [*known.values(), *(name for name in names if label_key(name) not in known)]
            logger.info(f"The run continues a trained classifier, with --method {self.options.method or FINE_TUNE}.")
        if problem_type == REGRESSION:
            logger.info(f"The labels are numbers, so this is regression. For classes: --problem_type {SINGLE_LABEL}")
        else:
            if len(names) < (2 if problem_type == SINGLE_LABEL else 1):
                raise TercetError(f"A classifier needs two different labels, but the data has only {names}.")
            kind = problem_type.replace("_", " ").capitalize()
            logger.info(f"{kind}, {len(names)} labels: {one_line(', '.join(names))}")
        config_fields = {"problem_type": problem_type, "text_pairs": len(records[0].texts) == 2, **label_fields(names)}
        config_fields[LONG_TEXTS_FIELD] = self.options.long_texts or "head_and_tail"
        if self.options.method in (None, FINE_TUNE):
            return ModelNeeds(SEQUENCE_CLASSIFICATION, config_fields=config_fields)
        config_fields |= LINEAR_HEAD
        option = f"--method {self.options.method}"
        return ModelNeeds(SEQUENCE_CLASSIFICATION, config_fields=config_fields, needs_pretrained_bert=option)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Labelled]:
        return ClassificationProcessor(self.options, tokenizer, config, max_length, self.earlier)


def _is_in_memory(scan: CorpusScan) -> bool:
    return scan.is_complete and len(scan.sample) == scan.examples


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
