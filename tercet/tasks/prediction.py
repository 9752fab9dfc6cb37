"""What `tercet predict` needs of a task, and what a task needs of the library that runs its model.

Neither needs torch, so a converted model starts without it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from ..configuration.heads import Head
from ..data.batching.ragged import TokenTable
from ..data.readers.inputs import Inputs
from ..data.sources.source import DataCounts, Source

LOGITS = f"{__package__}.torch_engine:logits"  # the usual readout

Result = dict[str, Any]  # of `tercet predict`, for one input
Outputs = tuple[np.ndarray, list[np.ndarray]]  # some rows of a table, and each output for those rows


class Engine(Protocol):
    """Runs one model on token ids."""

    config: Any
    tokenizer: Any

    @property
    def head(self) -> Head: ...

    def run(
        self, readout: str, table: TokenTable, batch_size: int | None = None, is_cheap: bool = False
    ) -> Iterator[Outputs]:
        """Yield the outputs for all rows of the table, batch by batch and in any order.

        `readout` names, as "module:function", a function of the torch model and a batch that returns some tensors.
        A batch has at most `batch_size` rows. If the readout `is_cheap` for each token, padding does not matter.
        """

    def trust(self) -> dict[str, np.ndarray]:
        """Return what the model's run has measured on held-out rows, if anything."""

    def fingerprint(self) -> Any:
        """Return a cache key that changes with the model's outputs."""


class Predictions(NamedTuple):
    """One result for each input, with the counts of the inputs that had to be cut."""

    results: list[Result]
    counts: DataCounts


class Predictor(ABC):
    """Gives the results of `tercet predict`, one for each row of the input."""

    empty_result: Result  # for a row without a readable text: the fields of any other result, with empty values
    texts_per_input = 1

    def __init__(self, engine: Engine, options: Any) -> None:
        self.engine = engine
        self.options = options  # an instance of the task's `spec.options`

    @abstractmethod
    def read_inputs(self, source: Source) -> Inputs:
        """Return every row of the source, with the texts that the model reads."""

    @abstractmethod
    def predict(self, inputs: Sequence[Sequence[str]], batch_size: int) -> Predictions:
        """Return a result for each input."""

    def columns(self, result: Result) -> Result:
        """Return the fields of a result that get a column in a table, in the order of the columns."""
        return result


class ReviewOptions(NamedTuple):
    target_accuracy: float | None = None
    fast: bool = False
    explain: bool = False


@runtime_checkable
class Reviews(Protocol):
    """A predictor that can say which of its results to trust."""

    def prepare_review(self, options: ReviewOptions) -> None:
        """Add the fields that say so to all later results."""


@runtime_checkable
class FindsItems(Protocol):
    """A predictor that finds any number of items in one text, such as entities."""

    def item_columns(self, result: Result) -> Result:
        """Return one cell for each type of item."""

    def item_rows(self, result: Result) -> list[Result]:
        """Return the cells of each item. A result without items gives one row of empty cells."""


class SeriesPredictor(Protocol):
    """Reads a source as a whole, and predicts the rows that follow it."""

    def __init__(self, engine: Engine, options: Any) -> None: ...

    def forecast(self, source: Source) -> Iterator[Result]: ...


def softmax(logits: np.ndarray) -> np.ndarray:
    """Normalize the last axis. Importing scipy's function would slow the start."""
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)
