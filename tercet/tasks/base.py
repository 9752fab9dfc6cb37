"""The two phases of a task. A `Task` reads the data. Bound to a tokenizer and a config, it gives a `Processor`."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from statistics import fmean
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.base_config import TercetConfig
from ..configuration.heads import Head
from ..data.batching.ragged import TokenTable, gather, plan_batches, to_tensors, token_lengths
from ..data.corpus.fingerprint import tokenizer_key
from ..data.corpus.interfaces import Encoded, RecordPass
from ..data.corpus.run_sources import RunSources, Split, counting_into
from ..data.corpus.scan import CorpusScan, scan_records
from ..data.sources.source import DataCounts, Source
from ..errors import TercetError
from ..metrics.label_metrics import Judgement
from ..modeling.losses.loss_terms import count_targets
from ..options.fields import with_defaults
from ..options.groups import HoldOutOptions, ModelOptions
from ..utils.logging import progress_bar
from .batch_loss import BatchLoss
from .public_models import Start
from .spec import TaskSpec

Record = TypeVar("Record")
Metrics = dict[str, Any]

VALIDATION_BATCH_TOKENS = 2048
RANKING_SCORES = ("f1", "spearman", "recall_at_1")  # the first that a task has chooses its best model
_TARGET_ARGUMENTS = ("labels", "shift_labels", "next_sentence_label", "start_positions", "end_positions")


@dataclass(frozen=True)
class ModelNeeds:
    """What a task and its data ask of the model."""

    head: Head
    default_length: int | None = 256  # for --max_seq_length. With None, the length follows the model's width.
    config_fields: dict[str, Any] = field(default_factory=dict)  # what the config keeps of the data, such as labels
    architecture: dict[str, Any] = field(default_factory=dict)  # fields for a new model, under any recipe
    needs_pretrained_bert: str = ""  # the option that works only with a pretrained encoder, if one was given


class Predictions(NamedTuple):
    """One result for each input, with the counts of the inputs that had to be cut."""

    results: list[dict[str, Any]]
    counts: DataCounts


class Validation(NamedTuple):
    metrics: Metrics
    outputs: Sequence[Any] = ()  # as `Processor.outputs` gives them, if the metrics came from those

    @property
    def rank(self) -> float:
        """The number by which models are compared: the task's main score, with ties broken by the loss."""
        score = next((self.metrics[name] for name in RANKING_SCORES if name in self.metrics), 0.0)
        return score - 1e-6 * self.metrics["loss"]


class Fitted(NamedTuple):
    """How a model that takes no steps did in validation, and how it did before it was fitted, if that is known."""

    validation: Validation
    start: Validation | None = None


class EarlierModel(NamedTuple):
    """A model that tercet trained for the task of a run, and that the run starts from."""

    config: TercetConfig
    metrics: Metrics  # as its metrics.json holds them; empty if there is no such file


@dataclass(frozen=True)
class Task(ABC, Generic[Record]):
    """Reads a task's records. A subclass gives `read`, `texts`, `describe` and `bind`."""

    spec: ClassVar[TaskSpec]
    record_type: ClassVar[type]  # a named tuple of values that JSON can hold

    options: Any  # an instance of `spec.options`
    earlier: EarlierModel | None = field(default=None, kw_only=True)  # the model that the run continues

    @classmethod
    def from_data(cls, options: Any, sources: RunSources, model_options: ModelOptions) -> "Task[Any]":
        """Make the task for a run. A subclass may look at the top of the data to set an option or pick a class."""
        return cls(options)

    @classmethod
    def for_model(cls, options: Any, sources: RunSources, config: TercetConfig) -> "Task[Any]":
        """Make the task that evaluates or runs a trained model."""
        return cls.from_data(options, sources, ModelOptions())

    def with_defaults(self, chosen: Mapping[str, Any]) -> Self:
        """Return the task with the options that are still open taken from `chosen`."""
        return replace(self, options=with_defaults(self.options, chosen))

    @abstractmethod
    def read(self, source: Source, targets: Source | None) -> Iterator[Record]:
        """Yield the records of one source, and count what is skipped in `source.counts`."""

    def read_split(self, split: Split) -> RecordPass:
        """Start one pass over all sources of a split, with a count of its own."""
        counts = DataCounts()
        return RecordPass(chain.from_iterable(self.read(*pair) for pair in counting_into(counts, split)), counts)

    @abstractmethod
    def texts(self, record: Record) -> Sequence[str]:
        """Return the texts that a new tokenizer learns from."""

    def user_texts(self, record: Record) -> Sequence[str]:
        """Return the record's texts as the user wrote them, without any template."""
        return self.texts(record)

    def show(self, record: Record) -> dict[str, Any]:
        """Return the record as `tercet data` shows it: its texts and what is to be learnt, each under its name."""
        return {"text": "\n".join(self.user_texts(record))}

    def label_names(self, record: Record) -> Iterable[Hashable]:
        """Return the names that `tercet data` counts: the record's labels, or the type of each of its entities."""
        return ()

    def summarize(self, records: Sequence[Record], labels: Counter[Any], sources: RunSources) -> dict[str, Any]:
        """Return what `tercet data` shows of the first records, and of the counts of `label_names`."""
        return {"records": list(map(self.show, records)), "labels": dict(labels.most_common())}

    def find_faults(self, sample: Sequence[Record]) -> dict[str, Any]:
        """Return what `tercet data` says of the quality of a sample from all over the data."""
        return {}

    def input_key(self, record: Record) -> Hashable:
        """Return what the model is given. A validation record with the key of a training record has been seen."""
        return tuple(self.user_texts(record))

    def labels(self, record: Record) -> Iterable[Hashable]:
        """Return the record's labels. `describe` gets at least one record with each label of the corpus."""
        return ()

    def split_key(self, record: Record, index: int) -> str:
        """Return a key. Records with the same key are never divided between training and validation."""
        return self.texts(record)[0]

    def scan(self, sources: RunSources, streaming: bool) -> CorpusScan:
        """Read the data once. A subclass may add `chosen_options`, or choose the validation records itself."""
        is_stratified = isinstance(self.options, HoldOutOptions) and self.options.holdout != "random"
        return scan_records(self, sources, streaming, self.spec.validation_share, is_stratified=is_stratified)

    def stratum(self, record: Record) -> Hashable:
        """Return the class of records of which a stratified split holds out its fair share."""
        return None

    def choose_starts(self, scan: CorpusScan, language: str | None, flops: float, must_take_steps: bool) -> list[Start]:
        """Return what `--model_name_or_path auto` may start from within `flops`, the best first."""
        return []

    def continuing(self, earlier: EarlierModel, scan: CorpusScan, given: Mapping[str, Any], flops: float) -> Self:
        """Return the task that goes on from an earlier model within `flops`. `given` holds the user's own options."""
        return replace(self, earlier=earlier)

    def hurried_student_options(self, scan: CorpusScan) -> dict[str, Any]:
        """Return the defaults for a model that learns from `--teacher` under a time limit."""
        return {}

    def estimate_tokens(self, scan: CorpusScan, max_length: int) -> float:
        """Estimate the tokens of an epoch without a tokenizer. A Chinese character is one, and so are four letters."""
        sample = scan.sample[:: 1 + len(scan.sample) // 1000]
        texts = ("".join(self.user_texts(record)) for record in sample)
        sizes = (2 + len(text) / 4 + (len(text.encode(errors="replace")) - len(text)) * 3 / 8 for text in texts)
        return scan.examples * fmean(min(max_length, size) for size in sizes)

    @property
    def takes_steps(self) -> bool:
        """Whether the model learns in the training loop. If not, `Processor.fit_directly` does all."""
        return True

    def final_scan(self, scan: CorpusScan) -> CorpusScan:
        """Adapt the split to the options, once all of those are chosen."""
        return scan

    @abstractmethod
    def describe(self, records: Sequence[Record]) -> ModelNeeds:
        """Say what model the task needs, given a sample of the training records."""

    @abstractmethod
    def bind(self, tokenizer: PreTrainedTokenizerBase, config: TercetConfig, max_length: int) -> "Processor[Record]":
        """Make the processor for a model. `tokenizer` is None for a task without one, and is not changed."""


@dataclass(frozen=True)
class Processor(ABC, Generic[Record]):
    """Turns a task's records into batches, and scores and runs a model. A subclass gives at least `encode`."""

    has_one_row_per_record: ClassVar[bool] = False  # in the table that `encode` gives, unless it skips the record
    learns_from_scores: ClassVar[bool] = False  # whether a teacher's prediction adds to a record's own label
    f1_average: ClassVar[str] = "macro"

    options: Any
    tokenizer: PreTrainedTokenizerBase
    config: TercetConfig
    max_length: int

    batch_loss: ClassVar[BatchLoss | None] = None  # replaces the model's own loss terms in training

    # Batches

    @abstractmethod
    def encode(self, records: Sequence[Record], validation: bool = False) -> Encoded:
        """Tokenize records into a table that can be stored. The tables of consecutive records are concatenated."""

    def epoch_view(self, stored: TokenTable, seed: int, epoch: int | None) -> Encoded:
        """Return the examples of one epoch, for a task whose examples change. For validation, `epoch` is None."""
        return Encoded(stored, DataCounts())

    def encode_validation(self, records: Sequence[Record]) -> Encoded:
        stored, stored_counts = self.encode(records, validation=True)
        table, view_counts = self.epoch_view(stored, 0, None)
        return Encoded(table, stored_counts + view_counts)

    def cache_key(self) -> Any:
        """Return all that `encode` depends on. The model's size is not part of it, so runs of any size share ids."""
        labels = self.config.family, self.config.problem_type, self.config.id2label
        return type(self).__name__, self.options, self.max_length, labels, tokenizer_key(self.tokenizer)

    def plan_epoch(self, table: TokenTable, batch_tokens: int, generator: np.random.Generator) -> list[np.ndarray]:
        """Return the rows of each training batch, in the order of training."""
        return plan_batches(token_lengths(table), batch_tokens, generator)

    def collate(self, table: TokenTable, rows: np.ndarray, seed: int, epoch: int) -> dict[str, np.ndarray]:
        """Return the model's arguments for some rows of a table."""
        return gather(table, rows, self.tokenizer.pad_token_id or 0)

    def count_targets(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Count the targets of each loss term in a batch. The loop needs these before the forward pass."""
        return {name.removeprefix("shift_"): count_targets(batch[name]) for name in _TARGET_ARGUMENTS if name in batch}

    def batches(self, model: PreTrainedModel, table: TokenTable) -> Iterator[tuple[np.ndarray, dict[str, Tensor]]]:
        """Yield the rows and the tensors of each validation batch. They are the same for every seed."""
        plan = plan_batches(token_lengths(table), VALIDATION_BATCH_TOKENS)
        for rows in progress_bar(plan, desc="Scoring", leave=False, delay=5, terminal_only=True):
            yield rows, to_tensors(self.collate(table, rows, seed=0, epoch=0), model.device)

    # Around training

    def before_training(self, model: PreTrainedModel, table: TokenTable, pretrained: bool) -> None:
        """Set the model's defaults for later use, such as its output length, from the training examples."""

    def after_training(self, model: PreTrainedModel, training: TokenTable, validation: TokenTable) -> None:
        """Fit the weights that need no gradient, once the best weights are in the model."""

    def fit_directly(self, model: PreTrainedModel, scan: CorpusScan) -> Fitted | None:
        """Fit the weights that need no steps, before training. If the task takes no steps, also validate the model."""
        return None

    def calibrate(
        self, model: PreTrainedModel, training: TokenTable, records: Sequence[Record], outputs: Sequence[Any]
    ) -> Sequence[Any]:
        """Adjust the best model to its `outputs` for the validation records. Returns those as they are then."""
        return outputs

    def taught(self, texts: Sequence[str], record: Record | None, result: Mapping[str, Any] | None) -> Record:
        """Make the record that a student learns: from its own record, a teacher's result for `texts`, or both."""
        raise NotImplementedError

    # Scoring and predicting

    def validate(self, model: PreTrainedModel, records: Sequence[Record], table: TokenTable) -> Validation:
        """Evaluate, and keep the outputs if there are any, so that the best model need not be run again."""
        return Validation(self.evaluate(model, records, table))

    def baselines(self, scan: CorpusScan) -> dict[str, Sequence[Any]]:
        """Return the outputs of simple methods for the validation records, by the method's name."""
        return {}

    def judge(self, records: Sequence[Record], outputs: Sequence[Any]) -> list[Judgement]:
        """Set the true labels of each record beside the predicted ones, in a task that has labels."""
        return []

    def evaluate(self, model: PreTrainedModel, records: Sequence[Record], table: TokenTable) -> Metrics:
        """Compute the metrics that are cheap enough for every evaluation. The loss has no label smoothing."""
        totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for _, batch in self.batches(model, table):
            for name, term in model(**batch, loss_only=True).terms.items():
                totals[name] += term.total.item(), term.targets.item()
        return {"loss": float(sum(total / max(1, targets) for total, targets in totals.values()))}

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Record], table: TokenTable, loss: float
    ) -> Metrics:
        """Compute the metrics that are taken only once, of the final model. `loss` is from `evaluate`."""
        return {}

    def outputs(self, model: PreTrainedModel, records: Sequence[Record]) -> Sequence[Any]:
        """Return the final model's output for each record, in a task whose metrics compare outputs with targets."""
        return ()

    def score_outputs(self, records: Sequence[Record], outputs: Sequence[Any]) -> Metrics:
        """Compute the metrics of `outputs`. Any part of the records can be scored without running the model again."""
        return {}

    @property
    def input_roles(self) -> tuple[str, ...]:
        """The texts of one input of `predict_texts`, by the roles of their columns."""
        return ()

    def predict_texts(self, model: PreTrainedModel, inputs: Sequence[Sequence[str]], batch_size: int) -> Predictions:
        """Return the results of `tercet predict`. Each input has one text for each of `input_roles`."""
        raise NotImplementedError

    def predict(self, model: PreTrainedModel, source: Source, batch_size: int) -> Iterator[dict[str, Any]]:
        """Yield the results of `tercet predict` for a task that has no `input_roles`, and reads the source itself."""
        raise TercetError(f"A {type(model).__name__} has no labels to predict. Use translate, generate or fill-mask.")

    def samples(self, model: PreTrainedModel, records: Sequence[Record]) -> list[str]:
        """Return what the model makes of a few records, one line each, to show during training."""
        return []

    def snapshot(self, model: PreTrainedModel, record: Record) -> dict[str, Any] | None:
        """Return a frame of the replay: the model's `output` and, optionally, the `input` and what is `expected`."""
        lines = self.samples(model, [record])
        return {"output": lines[0]} if lines else None


def one_line(text: str, length: int = 80) -> str:
    """Shorten a text to one line of a terminal, without control characters."""
    line = "".join(char if char.isprintable() else " " for char in text[:length].replace("\n", "⏎"))
    return f"{line}…" if len(text) > length else line


def label_fields(names: Sequence[str]) -> dict[str, Any]:
    """Return the config fields for a head with these labels."""
    return {"id2label": dict(enumerate(names)), "label2id": {name: index for index, name in enumerate(names)}}
