"""Reads labelled texts, and finds their labels and problem type."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from transformers import PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...configuration.heads import MULTI_LABEL, REGRESSION, SEQUENCE_CLASSIFICATION, SINGLE_LABEL
from ...data.corpus.run_sources import RunSources
from ...data.corpus.scan import CorpusScan
from ...data.formats.cells import as_number
from ...data.sources.source import Source
from ...errors import TercetError
from ...utils.logging import logger
from ..base import ModelNeeds, Processor, Task, label_fields, one_line
from . import SPEC
from .labels import labels_of
from .processor import ClassificationProcessor
from .reader import Labelled, read_labelled


class ClassificationTask(Task[Labelled]):
    spec = SPEC
    record_type = Labelled

    def read(self, source: Source, targets: Source | None) -> Iterator[Labelled]:
        return read_labelled(source)

    def texts(self, record: Labelled) -> Sequence[str]:
        return record.texts

    def labels(self, record: Labelled) -> Iterable[Hashable]:
        return [record.label]

    def scan(self, sources: RunSources, streaming: bool) -> CorpusScan:
        """Scan, and choose the problem type. So many labels that they must be the wrong column are refused."""
        scan = super().scan(sources, streaming)
        records = scan.sample + scan.label_examples
        problem_type = self.options.problem_type or _guess_problem_type(records)
        if problem_type != REGRESSION and not sources.training[0][0].columns:
            labels = len(_label_names(records, problem_type))
            texts = len({record.where for record in records})
            if labels > max(20, texts // 2):
                raise TercetError(f"{labels} different labels for {texts} texts. Name the columns with --columns.")
        return replace(scan, chosen_options={"problem_type": problem_type})

    def describe(self, records: Sequence[Labelled]) -> ModelNeeds:
        problem_type = self.options.problem_type
        if problem_type == REGRESSION:
            names = ["value"]
            logger.info(f"The labels are numbers, so this is regression. For classes: --problem_type {SINGLE_LABEL}")
        else:
            names = _label_names(records, problem_type)
            if len(names) < (2 if problem_type == SINGLE_LABEL else 1):
                raise TercetError(f"A classifier needs two different labels, but the data has only {names}.")
            kind = problem_type.replace("_", " ").capitalize()
            logger.info(f"{kind}, {len(names)} labels: {one_line(', '.join(names))}")
        config_fields = {"problem_type": problem_type, "text_pairs": len(records[0].texts) == 2, **label_fields(names)}
        return ModelNeeds(SEQUENCE_CLASSIFICATION, config_fields=config_fields)

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> Processor[Labelled]:
        return ClassificationProcessor(self.options, tokenizer, config, max_length)


def _guess_problem_type(records: Sequence[Labelled]) -> str:
    """Take lists for several labels, and numbers for classes unless some of them have a fraction."""
    if any(isinstance(record.label, tuple) for record in records):
        return MULTI_LABEL
    numbers = [as_number(record.label) for record in records]
    return REGRESSION if None not in numbers and any(number % 1 for number in numbers if number) else SINGLE_LABEL


def _label_names(records: Sequence[Labelled], problem_type: str) -> list[str]:
    """Return the different labels: numbers first, by value, and then the others in alphabetical order."""
    names = {name for record in records for name in labels_of(record, problem_type)}
    return sorted(names, key=lambda name: (as_number(name) is None, as_number(name) or 0, name))
