"""The base of our `evaluate` modules."""

import tempfile
from collections.abc import Sequence
from typing import Any, ClassVar

import datasets
import evaluate

TEXT, INTEGER, NUMBER = (datasets.Value(kind) for kind in ("string", "int64", "float64"))


class LocalMetric(evaluate.Metric):
    """A subclass gives the types of a prediction and of a reference, and `_compute`."""

    types: ClassVar[tuple[Any, Any]]

    def _info(self) -> evaluate.MetricInfo:
        features = datasets.Features(dict(zip(("predictions", "references"), self.types, strict=True)))
        return evaluate.MetricInfo(description=self.__doc__ or "", citation="", features=features)

    @classmethod
    def of(cls, predictions: Sequence[Any], references: Sequence[Any]) -> dict[str, Any]:
        """Compute it at once, without touching a cache that other runs share."""
        with tempfile.TemporaryDirectory() as scratch:
            metric = cls(keep_in_memory=True, cache_dir=scratch, seed=0)
            return metric.compute(predictions=list(predictions), references=list(references))
