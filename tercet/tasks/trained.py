"""Finds the roles for a model that is trained already, to score it or to run it."""

from collections.abc import Mapping, Sequence
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.batching.ragged import TokenTable
from ..data.corpus.run_sources import RunSources
from ..errors import TercetError
from ..options.fields import make_group
from .base import Evaluator, Predictor, SeriesPredictor, Task
from .needs import Metrics
from .registry import check_options_apply, task_of_model


def task_for_model(model: PreTrainedModel, values: Mapping[str, Any], sources: RunSources | None = None) -> Task[Any]:
    """Make the model's task with the parsed options `values`. Refuses an option that does not apply to the task."""
    if (spec := task_of_model(model)) is None:
        raise TercetError(f"No task can score a {type(model).__name__}.")
    check_options_apply(spec, values)
    return spec.load().from_data(make_group(spec.options, values), sources or RunSources(), model.config)


def predictor_for(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, values: Mapping[str, Any]
) -> Predictor[Any] | SeriesPredictor:
    """Make the predictor of the model's task. Refuses a model that has none."""
    if task_of_model(model) is None:
        raise TercetError(f"A {type(model).__name__} has no labels to predict. Train it on a task first.")
    task = task_for_model(model, values)
    if task.predictor is None:
        raise TercetError(f"A {type(model).__name__} has no labels to predict. Use translate, generate or fill-mask.")
    return task.predictor(task.bind(tokenizer, model.config, model.config.input_length))


def final_metrics(
    evaluator: Evaluator[Any], model: PreTrainedModel, records: Sequence[Any], table: TokenTable
) -> Metrics:
    """Compute all metrics of a model: those of each evaluation, and those that a run takes only at its end."""
    metrics, outputs, *_ = evaluator.validate(model, records, table)
    return metrics | evaluator.score(records, evaluator.outputs(model, records, table) if outputs is None else outputs)
