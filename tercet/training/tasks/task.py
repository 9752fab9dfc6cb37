"""What the loop needs to know of a task: its reader, encoding, collator, model class and metrics."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from torch import Tensor
from tqdm import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...configuration.base_config import TercetConfig
from ...data.batching.ragged import Table, token_lengths
from ...data.batching.sampler import gather, plan_batches, to_tensors
from ...data.sources.counts import DataCounts
from ...data.sources.source import Source
from ...errors import TercetError
from ...modeling.losses.loss_terms import count_targets
from ..corpus.inputs import Inputs, Split, names_of
from ..corpus.survey import Survey
from ..options import TrainingOptions

Record = TypeVar("Record")

_VALIDATION_BATCH_TOKENS = 2048
_TARGET_ARGUMENTS = ("labels", "shift_labels", "next_sentence_label", "start_positions", "end_positions")


class Task(ABC, Generic[Record]):
    model_classes: ClassVar[dict[str, type[PreTrainedModel]]]  # by family; the first is the default
    record_type: ClassVar[type]  # a named tuple of what JSON can hold
    reads_text = True  # and so has a tokenizer
    criterion = ""  # the metric that picks the best model; without one, the loss does
    most_epochs = 20.0  # of a new model, in a run that has no limit
    validation_share = 0.05
    fewest_validation_groups = 1

    tokenizer: PreTrainedTokenizerBase
    config: TercetConfig

    def __init__(self, options: TrainingOptions, inputs: Inputs) -> None:
        self.options, self.inputs = options, inputs
        self.tally = DataCounts()  # of encoding

    @classmethod
    def for_data(cls, options: TrainingOptions) -> "Task[Any]":
        inputs = Inputs.of(options)
        with inputs.tally.paused():
            return cls.variant(options, *(inputs.training or inputs.validation)[0])(options, inputs)

    @classmethod
    def variant(cls, options: TrainingOptions, source: Source, targets: Source | None) -> "type[Task[Any]]":
        """A task may hand over to another, or settle an option, by the top of its data."""
        return cls

    @classmethod
    def scores(cls, model: PreTrainedModel) -> bool:
        return type(model) in cls.model_classes.values()

    # Trace

    @abstractmethod
    def read(self, source: Source, targets: Source | None) -> Iterator[Record]: ...

    def records(self, split: Split) -> Iterator[Record]:
        return chain.from_iterable(self.read(*sources) for sources in split)

    def validation_records(self) -> list[Record]:
        if not (records := list(self.records(self.inputs.validation))):
            self.inputs.tally.report()
            raise TercetError(f"{names_of(self.inputs.validation)} holds no usable examples.")
        return records

    @abstractmethod
    def texts(self, record: Record) -> Sequence[str]:
        """What a new tokenizer learns from."""

    def shown(self, record: Record) -> Sequence[str]:
        """The user's own texts in it."""
        return self.texts(record)

    def kinds(self, record: Record) -> Iterable[Hashable]:
        """Its labels, if `config_fields` has to see every label of the corpus."""
        return ()

    def split_key(self, record: Record, number: int) -> str:
        """Records with the same key are never divided between training and validation."""
        return self.texts(record)[0]

    def survey(self) -> Survey:
        return Survey.take(self)

    def total_tally(self) -> DataCounts:
        return self.inputs.tally + self.tally

    # The model

    def model_class(self, family: str) -> type[PreTrainedModel]:
        if family not in self.model_classes:
            raise TercetError(f"This task needs a {' or '.join(self.model_classes)} model, not a {family} model.")
        return self.model_classes[family]

    def use_tokenizer(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer = tokenizer

    def default_length(self, width: int) -> int:
        return 256

    def architecture(self) -> dict[str, Any]:
        """What the task asks of a new model's architecture, whatever the recipe."""
        return {}

    def config_fields(self, records: Sequence[Record]) -> dict[str, Any]:
        """What the config must keep of the data, such as the names of the labels."""
        return {}

    def configure(self, model: PreTrainedModel, table: Table) -> None:
        """Set the model's defaults for later use, from the encoded training data."""

    def save(self, model: PreTrainedModel, folder: Path) -> None:
        model.save_pretrained(folder)
        if self.reads_text:
            self.tokenizer.save_pretrained(folder)

    def finish(self, model: PreTrainedModel, training: Table, validation: Table) -> None:
        """Fit what needs no gradient, once the best weights are known."""

    # Batches

    @property
    def length(self) -> int:
        assert self.options.max_seq_length is not None
        return self.options.max_seq_length

    @abstractmethod
    def encode(self, records: Sequence[Record], validation: bool = False) -> Table:
        """What is kept of these records. The tables of consecutive parts of a corpus are joined."""

    def arrange(self, stored: Table, epoch: int | None) -> Table:
        """The examples of one epoch, where they differ between epochs. Validation has None."""
        return stored

    def validation_table(self, records: Sequence[Record]) -> Table:
        return self.arrange(self.encode(records, validation=True), None)

    def collate(self, table: Table, rows: np.ndarray, seed: int, epoch: int) -> dict[str, np.ndarray]:
        return gather(table, rows, self.tokenizer.pad_token_id or 0)

    def count_targets(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """For each term of the loss, how many targets the batch has. The loop needs this before the forward pass."""
        return {name.removeprefix("shift_"): count_targets(batch[name]) for name in _TARGET_ARGUMENTS if name in batch}

    def batches(self, model: PreTrainedModel, table: Table) -> Iterator[tuple[np.ndarray, dict[str, Tensor]]]:
        """The same batches at every evaluation, whatever the run's seed."""
        plan = plan_batches(token_lengths(table), _VALIDATION_BATCH_TOKENS)
        for rows in tqdm(plan, "Scoring", leave=False, delay=5, disable=None):  # if it is slow, and on a terminal
            yield rows, to_tensors(self.collate(table, rows, seed=0, epoch=0), model.device)

    # Scoring

    def validate(self, model: PreTrainedModel, records: Sequence[Record], table: Table) -> dict[str, Any]:
        """The figures that are taken at every evaluation. The loss has no label smoothing."""
        totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        for _, batch in self.batches(model, table):
            for name, term in model(**batch, loss_only=True).terms.items():
                totals[name] += term.total.item(), term.targets.item()
        return {"loss": float(sum(total / max(1, targets) for total, targets in totals.values()))}

    def final_metrics(
        self, model: PreTrainedModel, records: Sequence[Record], table: Table, validation: dict[str, Any]
    ) -> dict[str, Any]:
        """The figures that are taken once, of the delivered model."""
        return {}

    @abstractmethod
    def samples(self, model: PreTrainedModel, records: Sequence[Record]) -> list[str]:
        """What the model makes of a few records, one line each."""

    def snapshot(self, model: PreTrainedModel, record: Record) -> dict[str, Any] | None:
        """For the replay: the model's `output`, and if they can be told apart, the `input` and what is `expected`."""
        return next(({"output": line} for line in self.samples(model, [record])), None)


def shortened(text: str, length: int = 80) -> str:
    """For one line of a terminal."""
    line = "".join(char if char.isprintable() else "⏎" if char == "\n" else " " for char in text[:length])
    return line + "…" * (len(text) > length)


def label_fields(names: Sequence[str]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(names)), "label2id": {name: index for index, name in enumerate(names)}}
