"""`tercet data`: measures what a run would read, without training: columns, labels, lengths, duplicates and overlap."""

from array import array
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np

from ..data.corpus.interfaces import RecordReader
from ..data.corpus.run_sources import RunSources, name_of, resolve_sources
from ..data.corpus.scan import with_progress
from ..data.sources.source import DataCounts
from ..errors import TercetError
from ..options.keywords import Data, Names, options_among
from ..tasks.base import Survey, Task
from ..tasks.registry import ALL_OPTIONS
from .setup.request import parse_request

_SHOWN_RECORDS = 5
_SHOWN_CHARACTERS = 500
_CHECKED_RECORDS = 30_000  # at most, for faults that take long to find
_SUSPICIOUS_RATIO = 3  # a target this many times longer or shorter than is usual for its source


def measure_corpus(task: Task[Any], sources: RunSources) -> dict[str, Any]:
    """Read the data once, and return its statistics. Memory grows by a few numbers for each example.

    In a parallel corpus, each record is a source and its target.
    """
    is_parallel = task.spec.is_parallel
    first: list[Any] = []
    sample: list[Any] = []  # every `stride`th record
    stride = 1
    labels: Counter[Any] = Counter()
    sizes = array("i")
    record_hashes = array("q")
    input_hashes = array("q")
    records, counts = task.read(sources.training)
    for record in with_progress(records, "Reading"):
        view = task.view(record)
        texts = tuple(view.texts)
        if len(first) < _SHOWN_RECORDS:
            first.append(record)
        if is_parallel and len(record_hashes) % stride == 0:
            sample.append(record)
            if len(sample) > _CHECKED_RECORDS:
                sample, stride = sample[::2], 2 * stride
        labels.update(view.labels)
        sizes.extend((len(texts[0]), sum(map(len, texts[1:]))))
        record_hashes.append(hash(texts))
        if sources.validation:
            input_hashes.append(hash(view.input_key))

    lengths = np.asarray(sizes).reshape(-1, 2)
    sides = ("source", "target") if is_parallel else ("text", "other_texts")
    statistics = {
        "examples": len(record_hashes),
        **counts.to_dict(),
        "columns": [{key: column[key] for key in ("name", "kind", "role")} for column in sources.notices.columns],
        **task.preview(Survey(first, sample, labels, sources)),
        "first": [list(map(_shorten, task.view(record).texts)) for record in first],
        "lengths": {side: _quantiles(column) for side, column in zip(sides, lengths.T, strict=True) if column.any()},
        "duplicates": len(record_hashes) - len(np.unique(record_hashes)),
    }
    if is_parallel and len(lengths):
        statistics["suspicious_length_ratios"] = _find_suspicious_pairs(task, sources, lengths)
    if sources.validation:
        hashes = [hash(task.view(record).input_key) for record in task.read(sources.validation).records]
        overlap = int(np.isin(hashes, input_hashes).sum())
        statistics["validation"] = {"examples": len(hashes), "also_in_training": overlap}
    return statistics


def _shorten(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"


def _quantiles(lengths: np.ndarray) -> dict[str, int]:
    shares = {"min": 0, "median": 0.5, "p99": 0.99, "max": 1}
    return {name: round(np.quantile(lengths, share)) for name, share in shares.items()}


def _find_suspicious_pairs(task: RecordReader, sources: RunSources, lengths: np.ndarray) -> dict[str, Any]:
    """Find the pairs whose ratio of lengths is far from the corpus's median.

    No fixed ratio would do, since Chinese is far shorter than its English. The added 3 lets short texts vary more.
    """
    expected = lengths[:, 0] * np.median(lengths[:, 1] / lengths[:, 0])
    (suspicious,) = np.nonzero(np.abs(np.log((lengths[:, 1] + 3) / (expected + 3))) > np.log(_SUSPICIOUS_RATIO))
    shown = suspicious[:_SHOWN_RECORDS].tolist()
    records = islice(task.read(sources.training).records, max(shown, default=-1) + 1)
    first = [list(map(_shorten, task.view(record).texts)) for index, record in enumerate(records) if index in shown]
    return {"count": len(suspicious), "first": first}


def describe_data(
    task: str,
    *,
    train_file: Data = None,
    train_target_file: Data = None,
    validation_file: Data = None,
    validation_target_file: Data = None,
    dataset_name: Data = None,
    dataset_config_name: str | None = None,
    columns: Names | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    skip_bad_rows: bool = False,
    label_columns: Names | None = None,
    label_names: Names | None = None,
    problem_type: str | None = None,
    source_lang: str | None = None,
    target_lang: str | None = None,
    clean: bool = False,
    chinese_script: str | None = None,
    dialogues: bool | None = None,
) -> dict[str, Any]:
    """Read a task's data as training would, and describe it.

    Args:
        task: The name of the task, as for `train`.
        train_file: The training data: files, a DataFrame, a dataset, or a list of rows.
        train_target_file: A file of targets, aligned line by line with `train_file`.
        validation_file: The validation data, which is checked for overlap with the training data.
        validation_target_file: A file of targets, aligned line by line with `validation_file`.
        dataset_name: A dataset on the Hub or in a folder, to read in place of files.
        dataset_config_name: The configuration of that dataset.
        columns: The columns to read, by name or number. Default: found in the file.
        sheet: The sheet of a workbook. Default: the first visible one that has data.
        header: Whether the first row of a table names the columns. Default: found in the file.
        delimiter: The text between the cells of a row. Default: found in the file.
        encoding: The encoding of the files. Default: detected.
        skip_bad_rows: Skip and count broken rows.
        label_columns: For classify: columns of 0 and 1, one for each label.
        label_names: For classify, tag and embed: the names of the labels that the data gives as numbers.
        problem_type: For classify: what the model predicts. Default: chosen from the labels.
        source_lang: For seq2seq: the column or language to translate from.
        target_lang: For seq2seq: the column or language to translate into.
        clean: For seq2seq: leave out the pairs that look faulty.
        chinese_script: For seq2seq: the script to convert Chinese to.
        dialogues: For gpt: whether the rows are dialogues. Default: found in the file.

    Returns:
        The number of examples, what was skipped, the columns, the first records, the labels, lengths, duplicates, and
        the overlap with the validation data.

    Example:
        tercet.describe_data("seq2seq", train_file="pairs.tsv")["duplicates"]
    """
    request = parse_request(task, options_among(locals(), ALL_OPTIONS) | {"output_dir": "."})
    sources = resolve_sources(request.data)
    reader = request.task_spec.load().from_data(request.task, sources, request.model)
    statistics = measure_corpus(reader, sources)
    for split, found in ((sources.training, statistics), (sources.validation, statistics.get("validation"))):
        if found and not found["examples"]:
            DataCounts.from_dict(found).report()
            raise TercetError(f"{name_of(split)} holds no usable examples.")
    return statistics
