"""Wraps a metric function as a module of the `evaluate` library."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, get_args, get_origin, get_type_hints

import datasets
import evaluate

from ..errors import TercetError

_ARROW_TYPES = {str: "string", int: "int64", float: "float64"}


def as_evaluate_metric(function: Callable[..., dict[str, Any]], **settings: Any) -> evaluate.Metric:
    """Wrap a metric function as an `evaluate.Metric`.

    Args:
        function: Returns a dict of scores. Its first two parameters that are annotated as sequences receive the
            predictions and the references. Any other parameter is given to `compute` by name.
        **settings: Arguments of `evaluate.Metric`, such as `cache_dir` or `num_process`.

    Returns:
        A metric with `add`, `add_batch` and `compute`.

    Example:
        >>> metric = as_evaluate_metric(exact_match)
        >>> metric.compute(predictions=["a", "b"], references=["a", "c"])
        {'exact_match': 0.5}
    """
    hints = get_type_hints(function)
    names = [name for name in inspect.signature(function).parameters if get_origin(hints.get(name)) in (Sequence, list)]
    if len(names) < 2:
        raise TercetError(f"{function.__name__} takes no sequences of predictions and references, as `evaluate` needs.")
    predictions_name, references_name = names[:2]
    features = {
        "predictions": _feature(get_args(hints[predictions_name])[0]),
        "references": _feature(get_args(hints[references_name])[0]),
    }

    class Metric(evaluate.Metric):
        def _info(self) -> evaluate.MetricInfo:
            return evaluate.MetricInfo(function.__doc__ or "", citation="", features=datasets.Features(features))

        def _compute(self, predictions: Sequence[Any], references: Sequence[Any], **options: Any) -> dict[str, Any]:
            return function(**{predictions_name: list(predictions), references_name: list(references)}, **options)

    Metric.__name__ = function.__name__  # `evaluate` names the metric and its cache folder after the class
    return Metric(**settings)


def _feature(annotation: Any) -> Any:
    if annotation in _ARROW_TYPES:
        return datasets.Value(_ARROW_TYPES[annotation])
    return datasets.List(_feature(get_args(annotation)[0]))
