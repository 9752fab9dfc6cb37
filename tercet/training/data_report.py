"""`tercet data`: shows what a run would read, without training."""

from typing import Any

from ..data.corpus.run_sources import name_of, resolve_sources
from ..data.corpus.statistics import measure_corpus
from ..data.sources.counts import DataCounts
from ..errors import TercetError
from .arguments.request import parse_request


def describe_data(task: str, **options: Any) -> dict[str, Any]:
    """Read a task's data as training would, and describe it.

    Args:
        task: The name of the task, as for `train`.
        **options: The data options of `train`, such as `train_file`, `validation_file` and `columns`.

    Returns:
        The number of examples, what was skipped, the columns, the first records, the labels, lengths, duplicates, and
        the overlap with the validation data.

    Example:
        tercet.describe_data("seq2seq", train_file="pairs.tsv")["duplicates"]
    """
    request = parse_request(task, options | {"output_dir": "."})
    sources = resolve_sources(request.data)
    reader = request.task_spec.load().from_data(request.task, sources, request.model)
    statistics = measure_corpus(reader, sources, request.task_spec.is_parallel)
    for split, found in ((sources.training, statistics), (sources.validation, statistics.get("validation"))):
        if found and not found["examples"]:
            DataCounts.from_dict(found).report()
            raise TercetError(f"{name_of(split)} holds no usable examples.")
    return statistics
