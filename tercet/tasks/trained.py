"""Finds the roles for a model that is trained already, to score it."""

from collections.abc import Mapping, Sequence
from typing import Any

from transformers import PreTrainedModel

from ..data.batching.ragged import TokenTable
from ..data.corpus.run_sources import RunSources
from ..errors import TercetError
from ..options.fields import make_group
from .base import Evaluator, Task
from .needs import Metrics
from .registry import check_options_apply, task_of_model


def task_for_model(model: PreTrainedModel, values: Mapping[str, Any], sources: RunSources | None = None) -> Task[Any]:
    """Make the model's task with the parsed options `values`. Refuses an option that does not apply to the task."""
    if (spec := task_of_model(model)) is None:
        raise TercetError(f"No task can score a {type(model).__name__}.")
    check_options_apply(spec, values)
    return spec.load().from_data(make_group(spec.options, values), sources or RunSources(), model.config)


def final_metrics(
    evaluator: Evaluator[Any], model: PreTrainedModel, records: Sequence[Any], table: TokenTable
) -> Metrics:
    """Compute all metrics of a model: those of each evaluation, and those that a run takes only at its end."""
    metrics, outputs, *_ = evaluator.validate(model, records, table)
    return metrics | evaluator.score(records, evaluator.outputs(model, records, table) if outputs is None else outputs)
