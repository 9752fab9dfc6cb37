"""The table of tasks, and which options apply to which task."""

from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass
from typing import Any

from ..configuration.heads import Head, head_of
from ..configuration.saved_facts import SavedFacts
from ..errors import TercetError, check_choice
from ..options.fields import fields_of, rules_of
from ..options.groups import SHARED_GROUPS, TABLE_OPTIONS
from ..options.validation import is_set
from . import causal_lm, classification, embedding, forecasting, masked_lm, question_answering, tagging, translation
from .spec import TaskSpec

TASKS = {
    spec.name: spec
    for spec in (
        translation.SPEC,
        masked_lm.SPEC,
        causal_lm.SPEC,
        classification.SPEC,
        tagging.SPEC,
        question_answering.SPEC,
        embedding.SPEC,
        forecasting.SPEC,
    )
}
ALL_OPTIONS = fields_of(*SHARED_GROUPS, *(spec.options for spec in TASKS.values()))
READING_OPTIONS = (*TABLE_OPTIONS, "label_columns", "label_names", "skip_bad_rows", "source_lang", "target_lang")
DATASET_OPTIONS = ("dataset_name", "dataset_config_name")
EVALUATION_OPTIONS = (
    *("validation_file", "validation_target_file", *DATASET_OPTIONS, *READING_OPTIONS),
    *(name for spec in TASKS.values() for name in spec.evaluation_options),
)
PREDICTION_OPTIONS = ("long_texts", "max_windows")


@dataclass(frozen=True)
class Origin(SavedFacts):
    """What every model that tercet trains records, whatever its task."""

    tercet_task: str | None = None  # the name of the task
    tercet_columns: Sequence[Any] = ()  # the columns that the model read from its training data


def columns_of_model(model: Any) -> list[Any]:
    return list(Origin.read(model.config).tercet_columns)


def find_task(name: str) -> TaskSpec:
    check_choice("task", name, TASKS)
    return TASKS[name]


def task_of_model(model: Any) -> TaskSpec | None:
    return task_of(head_of(type(model)), model.config)


def task_of(head: Head, config: Any) -> TaskSpec | None:
    """Return the task that a model records or, for an older or imported model, the first task that has its head.

    The record counts only if it fits the head, since transformers keeps the config when it gives a model another head.
    """
    fitting = {name: spec for name, spec in TASKS.items() if head in spec.heads}
    return fitting.get(Origin.read(config).tercet_task or "") or next(iter(fitting.values()), None)


def options_of(spec: TaskSpec) -> dict[str, Field[Any]]:
    """Return the options that apply to a task, by name."""
    return {
        name: one
        for name, one in fields_of(*SHARED_GROUPS, spec.options).items()
        if name not in spec.excluded_options and (name in spec.opted_in or not rules_of(one).opt_in)
    }


def check_options_apply(spec: TaskSpec, values: Mapping[str, Any]) -> None:
    """Refuse an option that would have no effect on the task. The defaults that a run.yaml lists are accepted."""
    own = options_of(spec)
    for name, value in values.items():
        if name in own or not is_set(value) or (isinstance(value, str | int) and value == ALL_OPTIONS[name].default):
            continue
        if name in spec.excluded_options:
            raise TercetError(f"--{name} does not apply to {spec.name}.")
        owners = [other.name for other in TASKS.values() if name in options_of(other)]
        raise TercetError(f"--{name} applies to {' and '.join(owners)}, not to {spec.name}.")
