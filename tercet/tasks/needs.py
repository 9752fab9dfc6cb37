"""What a task hands to a training run: data about the model that it needs, and objects for steps that only it has."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.base_config import TercetConfig
from ..configuration.heads import Head
from ..data.corpus.corpus import Corpus

Metrics = dict[str, Any]

# The config of a classifier whose head is one linear layer on the mean of the tokens
LINEAR_HEAD = {"classifier_pooling": "mean", "classifier_transform": False, "pre_classifier_act": None}
MAX_QUICKLY_CROSS_VALIDATED = 4000  # examples. Five heads and baselines for more take as long as the encoder.


class Validation(NamedTuple):
    metrics: Metrics
    outputs: Any = None  # as `Evaluator.outputs` gives them, or None if they were not computed
    vectors: Tensor | None = None  # what the head was given for each record, if the task keeps that


class Fitted(NamedTuple):
    """How a model did in validation, and how it did before it was fitted, if that is known."""

    validation: Validation
    start: Validation | None = None


class EarlierModel(NamedTuple):
    """A model that tercet trained for the task of a run, and that the run starts from."""

    config: TercetConfig
    metrics: Metrics  # as its metrics.json holds them; empty if there is no such file
    ngrams: Mapping[str, Tensor] | None = None  # the weights of its n-gram part, which a run trains without

    @property
    def has_linear_head(self) -> bool:
        return all(vars(self.config).get(name) == value for name, value in LINEAR_HEAD.items())

    @property
    def has_fitted_head(self) -> bool:
        """Whether only the head was fitted, to a frozen encoder."""
        return self.has_linear_head and not self.metrics.get("steps")


@dataclass(frozen=True)
class Tuning:
    """The data from which a run chooses a pretrained encoder, and fits the work to a time limit."""

    checkpoints: Literal["tuning", "vectors", "similarity"] = "tuning"  # what the encoder should be good at
    max_length: int = 512  # the most tokens of an example that count in an estimate of the work
    enough_layers: int = 12  # the lowest layers of a large encoder, which the task needs most
    time_limited: Mapping[str, Any] = field(default_factory=dict)  # the options that suit a time limit
    rows_per_example: float = 1  # under those options
    labels: int = 0  # the number of labels for a whole text. A task that has some takes --method and --crop_length.
    is_pair: bool = False  # whether those labels are for pairs of texts
    method: str | None = None  # the user's --method
    skill: Literal["answers", "names"] | None = None  # what a published model may already do for this data


class HeadFitter(Protocol):
    """Fits a head to the vectors of a pretrained encoder, without gradient steps."""

    @property
    def takes_steps(self) -> bool:
        """Whether the whole model is fine-tuned afterwards."""

    def vectors(self, evaluator: Any, model: PreTrainedModel, records: Sequence[Any]) -> Tensor:
        """Return what the model gives its head: (records, width)."""

    def fit(
        self,
        evaluator: Any,
        model: PreTrainedModel,
        records: Sequence[Any],
        vectors: Tensor,
        validation: tuple[Sequence[Any], Tensor] | None,
        examples: int,
    ) -> Fitted:
        """Fit the head to `records`, which are taken from `examples` training examples, and put it into the model.

        `validation` has other records with their vectors. Without those, the head is cross-validated.
        """


class Finisher(Protocol):
    def finish(self, evaluator: Any, model: PreTrainedModel, corpus: Corpus, best: Validation) -> Validation:
        """Adjust the model once it holds the best weights, which scored `best`. Returns how it scores then."""


class Finishing(NamedTuple):
    """What a `Calibrator` is given when training has ended."""

    evaluator: Any
    model: PreTrainedModel  # with the best weights
    corpus: Corpus  # with the validation records that were scored
    best: Validation
    start: Validation | None  # of the starting model, if it could do the task
    keeps_start: bool  # whether training has left the model as it was
    is_pretrained: bool
    stays_uncalibrated: bool  # under the recipe `paper`, and if a user's subclass may change the head's logits
    prepared: Any  # what `Calibrator.prepare` returned
    training: tuple[Sequence[Any], Tensor] | None  # the records that a head was fitted to, and their vectors
    seconds: float  # that are left


class HeldOut(NamedTuple):
    """What is known of a finished classifier from rows that it was not fitted to. It may have learnt them since."""

    evaluator: Any
    model: PreTrainedModel
    corpus: Corpus
    records: Sequence[Any]
    logits: Any  # (records, labels)
    ngram_logits: Any  # the same of the n-gram part alone, or None
    vectors: Tensor | None
    training: tuple[Sequence[Any], Tensor] | None
    seconds: float


class Calibrator(Protocol):
    """Fits a simple model before the encoder trains, and joins the two afterwards by weights from held-out rows."""

    def prepare(self, evaluator: Any, corpus: Corpus, seconds: float) -> Any:
        """Fit the simple model in about `seconds`."""

    def finish(self, run: Finishing) -> Fitted:
        """Complete the model. Returns how it scores then, and how the whole starting model scored, if that is known."""


class Student(Protocol):
    """Turns a teacher's predictions into the task's records."""

    learns_from_scores: bool  # whether a teacher's prediction adds to a record's own label

    def __init__(self, processor: Any) -> None: ...

    def record(self, texts: Sequence[str], own: Any, result: Mapping[str, Any] | None) -> Any:
        """Make the record to learn: from the `own` record of `texts`, the teacher's `result` for them, or both."""


@dataclass(frozen=True)
class ModelNeeds:
    """What a task and its data ask of the model."""

    head: Head
    default_length: int | None = 256  # for --max_seq_length. With None, the length follows the model's width.
    config_fields: dict[str, Any] = field(default_factory=dict)  # what the config keeps of the data, such as labels
    architecture: dict[str, Any] = field(default_factory=dict)  # fields for a new model, under any recipe
    options: dict[str, Any] = field(default_factory=dict)  # the task's options that an earlier model decides
    head_fitter: HeadFitter | None = None
    finisher: Finisher | None = None
    calibrator: Calibrator | None = None
    # Gives the tokens that the data uses, but whose embeddings a pretrained model may never have learnt.
    untrained_tokens: Callable[[PreTrainedTokenizerBase, TercetConfig], list[int]] | None = None
