"""Three of the four roles that a task fills. The fourth, which needs no torch, is in `prediction.py`.

A `Task` reads the data. Bound to a tokenizer and a config, it gives a `Processor`, which makes the batches.
An `Evaluator`, which is made from the processor, scores a model.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.base_config import TercetConfig
from ..data.batching.ragged import TokenTable, gather
from ..data.corpus.fingerprint import tokenizer_key
from ..data.corpus.interfaces import Encoded, RecordPass, RecordView
from ..data.corpus.run_sources import RunSources, Split, counting_into
from ..data.corpus.scan import CorpusScan, scan_records
from ..data.sources.source import DataCounts, Source
from ..metrics.label_metrics import Judgement
from ..options.fields import with_defaults
from ..options.groups import HoldOutOptions, ModelOptions
from .batches import BatchLoss, validation_batches
from .needs import EarlierModel, Metrics, ModelNeeds, Student, Tuning, Validation
from .spec import TaskSpec

Record = TypeVar("Record")
OwnProcessor = TypeVar("OwnProcessor", bound="Processor[Any]")


class Survey(NamedTuple):
    """What `tercet data` has found in one pass over the training data."""

    first: Sequence[Any]  # the first few records
    sample: Sequence[Any]  # records from all over the data. Only a parallel corpus is sampled.
    labels: Counter[Any]  # how often each of the records' `labels` occurs
    sources: RunSources

    def summary(self, show: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        return {"records": list(map(show, self.first)), "labels": dict(self.labels.most_common())}


class Sample(NamedTuple):
    """What a model makes of one record, to show during training."""

    line: str  # for the terminal
    frame: dict[str, Any]  # for the replay: the model's `output` and, optionally, the `input` and what is `expected`

    @classmethod
    def of_line(cls, line: str) -> "Sample":
        return cls(line, {"output": line})


@dataclass(frozen=True)
class Task(ABC, Generic[Record]):
    """Reads a task's records, and says what model they need."""

    spec: ClassVar[TaskSpec]
    record_type: ClassVar[type]  # a named tuple of values that JSON can hold
    processor: ClassVar["type[Processor[Any]]"]
    evaluator: ClassVar["type[Evaluator[Any]]"]
    student: ClassVar[type[Student] | None] = None

    options: Any  # an instance of `spec.options`

    @classmethod
    def from_data(cls, options: Any, sources: RunSources, model: ModelOptions | TercetConfig) -> "Task[Any]":
        """Make the task. A subclass may look at the top of the data to set an option or to pick a class.

        `model` holds the options of a training run, or is the config of a trained model that is to be used.
        """
        return cls(options)

    @abstractmethod
    def read(self, split: Split) -> RecordPass:
        """Start one pass over all sources of a split. `read_each` does that with a function for one source."""

    @abstractmethod
    def texts(self, record: Record) -> Sequence[str]:
        """Return the texts that a new tokenizer learns from."""

    def view(self, record: Record) -> RecordView:
        """Return what is needed to split and to count the records."""
        texts = self.texts(record)
        return RecordView(texts, texts[0], tuple(texts))

    def scan(self, sources: RunSources, streaming: bool) -> CorpusScan:
        """Read the data once. A subclass may add `chosen_options`, or choose the validation records itself."""
        is_stratified = isinstance(self.options, HoldOutOptions) and self.options.holdout != "random"
        return scan_records(self, sources, streaming, self.spec.validation_share, is_stratified=is_stratified)

    def preview(self, survey: Survey) -> dict[str, Any]:
        """Return what `tercet data` shows: at least the first `records`, and the counts of the `labels`."""
        return survey.summary(lambda record: {"text": "\n".join(self.texts(record))})

    def tuning(self, scan: CorpusScan) -> Tuning | None:
        """Return what is needed to choose a pretrained encoder for the data. Returns None if the task takes none."""
        return None

    @abstractmethod
    def describe(self, records: Sequence[Record], earlier: EarlierModel | None = None) -> ModelNeeds:
        """Say what model the task needs, given a sample of the training records and any model to continue."""

    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> "Processor[Record]":
        """Make the processor for a model. `tokenizer` is None for a task without one, and is not changed."""
        return self.processor(self.options, tokenizer, config, max_length)


@dataclass(frozen=True)
class Processor(ABC, Generic[Record]):
    """Turns a task's records into batches."""

    has_one_row_per_record: ClassVar[bool] = False  # in the table that `encode` gives, unless it skips the record
    batch_loss: ClassVar[BatchLoss | None] = None  # replaces the model's own loss terms in training

    options: Any
    tokenizer: PreTrainedTokenizerBase
    config: TercetConfig
    max_length: int
    eval_batch_examples: int | None = field(default=None, kw_only=True)  # the most that are scored at once

    @abstractmethod
    def encode(self, records: Sequence[Record], validation: bool = False) -> Encoded:
        """Tokenize records into a table that can be stored. The tables of consecutive records are concatenated."""

    def cache_key(self) -> Any:
        """Return all that `encode` depends on. The model's size is not part of it, so runs of any size share ids."""
        labels = self.config.family, self.config.problem_type, self.config.id2label
        return type(self).__name__, self.options, self.max_length, labels, tokenizer_key(self.tokenizer)

    def epoch_view(self, stored: TokenTable, seed: int, epoch: int | None) -> Encoded:
        """Return the examples of one epoch, for a task whose examples change. For validation, `epoch` is None."""
        return Encoded(stored, DataCounts())

    def collate(self, table: TokenTable, rows: np.ndarray, seed: int, epoch: int) -> dict[str, np.ndarray]:
        """Return the model's arguments for some rows of a table."""
        return gather(table, rows, self.tokenizer.pad_token_id or 0)

    def prepare_model(self, model: PreTrainedModel, table: TokenTable, pretrained: bool) -> None:
        """Set the model's defaults for later use, such as its output length, from the training examples."""


class Evaluator(Generic[OwnProcessor]):
    """Scores a model. A model's outputs and a baseline's have the same form, so one `score` serves both."""

    primary_metrics: tuple[str, ...] = ()  # the first that the data gives is compared with the baselines
    ranks_by_loss = False  # whether the loss chooses the best model, although there is a primary metric
    f1_average = "macro"  # over the labels
    final_passes = 0.0  # the cost of `outputs` after `validate`, in passes over the validation data
    outputs_per_record = False  # whether the outputs are a sequence with one item for each record
    can_sample = True  # whether any part of the validation records can be scored

    def __init__(self, processor: OwnProcessor) -> None:
        self.processor = processor

    def validate(self, model: PreTrainedModel, records: Sequence[Any], table: TokenTable) -> Validation:
        """Compute the metrics that are cheap enough for every evaluation. The loss has no label smoothing."""
        totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for _, batch in validation_batches(self.processor, model, table):
            for name, term in model(**batch, loss_only=True).terms.items():
                totals[name] += term.total.item(), term.targets.item()
        return Validation({"loss": float(sum(total / max(1, targets) for total, targets in totals.values()))})

    def outputs(self, model: PreTrainedModel, records: Sequence[Any], table: TokenTable) -> Any:
        """Run the final model, and return what `score` takes. This is needed only if `validate` has not kept that."""
        return self.validate(model, records, table).outputs

    def score(self, records: Sequence[Any], outputs: Any) -> Metrics:
        """Compute the final metrics from the outputs."""
        return {}

    def baselines(self, scan: CorpusScan) -> dict[str, Any]:
        """Return the outputs of simple methods for the validation records, by the method's name."""
        return {}

    def judge(self, records: Sequence[Any], outputs: Any) -> list[Judgement]:
        """Set the true labels of each record beside the predicted ones, in a task that has labels."""
        return []

    def samples(self, model: PreTrainedModel, records: Sequence[Any], traced: bool = False) -> list[Sample]:
        """Return what the model makes of some of the records. With `traced`, a frame may also show its attention."""
        return []


@runtime_checkable
class FindsNewLabels(Protocol):
    """A processor whose validation records may have labels that the model lacks."""

    def new_labels(self, records: Sequence[Any]) -> Counter[str]:
        """Count each such label."""


@runtime_checkable
class NeedsClearGain(Protocol):
    """An evaluator whose starting models are so good that a small gain in validation is usually luck."""

    def gains(self, records: Sequence[Any], outputs: Any, start_outputs: Any) -> np.ndarray:
        """Return by how much each record's output scores above the starting model's."""


def read_each(split: Split, read: Callable[[Source], Iterable[Any]]) -> RecordPass:
    """Start a pass that reads the sources in turn. `read` counts what it skips in `source.counts`."""
    counts = DataCounts()
    sources = (replace(source, reader=read) for source, _ in counting_into(counts, split))
    return RecordPass(chain.from_iterable(map(read, sources)), counts)


def with_options(task: Task[Record], chosen: Mapping[str, Any]) -> Task[Record]:
    """Return the task with the options that are still open taken from `chosen`."""
    return replace(task, options=with_defaults(task.options, chosen))


def rank(evaluator: Evaluator[Any], metrics: Metrics) -> float:
    """Return the number by which models are compared: the primary metric, with ties broken by the loss."""
    names = () if evaluator.ranks_by_loss else evaluator.primary_metrics
    return next((metrics[name] for name in names if name in metrics), 0.0) - 1e-6 * metrics["loss"]


def one_line(text: str, length: int = 80) -> str:
    """Shorten a text to one line of a terminal, without control characters."""
    line = "".join(char if char.isprintable() else " " for char in text[:length].replace("\n", "⏎"))
    return f"{line}…" if len(text) > length else line
