"""The facts about a task, as data. The command reads these before it imports torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ..configuration.heads import Head
from ..options.groups import NoOptions

if TYPE_CHECKING:
    from .base import Task
    from .prediction import Engine, Predictor, SeriesPredictor

FROZEN, HEAD_FIRST, FINE_TUNE = "frozen", "head_first", "fine_tune"  # the values of --method


@dataclass(frozen=True)
class TaskSpec:
    name: str  # as in `tercet train NAME`
    summary: str  # one sentence, for --help
    example: str  # the options of a typical run, for --help
    task_class: str  # as "module:Class"
    heads: tuple[Head, ...]  # that a model of this task may have. The first one's families are those of the task.
    predictor_class: str | None = None  # as "module:Class", if `tercet predict` runs the task
    options: type = NoOptions  # the task's own option group
    evaluation_options: tuple[str, ...] = ()  # those of its own options that `tercet evaluate` takes too
    reading_options: tuple[str, ...] = ()  # those of its own options that `tercet data` takes too
    extra_options: tuple[str, ...] = ()  # further shared `opt_in` options that apply to the task
    excluded_options: tuple[str, ...] = ()  # other shared options that do not apply
    fixed_options: Mapping[str, Any] = field(default_factory=dict)  # values that replace the user's
    max_epochs: float = 20.0  # for a new model, in a run without a limit
    validation_share: float = 0.05  # of the examples, if the user gives no validation data
    scores_start: bool = False  # whether any pretrained model can do the task, without a head for it
    tunes_encoder: bool = False  # whether the task is best learnt by fine-tuning a pretrained encoder
    scores_vocabulary: bool = False  # whether the loss scores every token of the vocabulary
    has_tokenizer: bool = True
    is_parallel: bool = False  # whether each record is a source and its target

    @property
    def families(self) -> list[str]:
        """The model families that can learn the task. The first is the default."""
        return list(self.heads[0].classes)

    @property
    def opted_in(self) -> tuple[str, ...]:
        """The shared `opt_in` options that apply to the task."""
        for_encoder = ("frozen_layers", "skip_dropout") if self.tunes_encoder else ()
        for_vocabulary = ("sampled_softmax", "counted_init") if self.scores_vocabulary else ()
        return *self.extra_options, *for_encoder, *for_vocabulary

    def load(self) -> "type[Task[Any]]":
        """Import the task's class, and with it torch."""
        return resolve_name(self.task_class)

    def predictor(self, engine: "Engine", options: Any) -> "Predictor | SeriesPredictor":
        """Make the task's predictor. This imports torch only if the predictor needs it."""
        assert self.predictor_class
        return resolve_name(self.predictor_class)(engine, options)
