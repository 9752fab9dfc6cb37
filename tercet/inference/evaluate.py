"""Scores a model on labelled data, as its training run scored it on the validation split."""

from itertools import compress
from typing import Any

import torch

from ..architectures.loading import load
from ..architectures.model_command import model_command
from ..data.batching.ragged import token_lengths
from ..data.corpus.interfaces import encode_validation
from ..data.corpus.run_sources import name_of, resolve_sources
from ..data.corpus.scan import read_validation
from ..errors import TercetError
from ..hub.download import ModelArgument, TokenizerArgument
from ..options.fields import make_group, parse_values
from ..options.groups import DataOptions
from ..options.keywords import Names, options_among
from ..options.validation import check_combinations, with_language_columns
from ..tasks.base import FindsNewLabels
from ..tasks.registry import ALL_OPTIONS, EVALUATION_OPTIONS, columns_of_model
from ..tasks.trained import final_metrics, task_for_model
from ..tokenization.readability import UNREADABLE, Readability
from .inputs import choose_data
from .published_encoder import normalized_if_published


@model_command
@torch.no_grad()
def evaluate(
    model: ModelArgument,
    inputs: Any = None,
    *,
    validation_file: Any = None,
    validation_target_file: Any = None,
    columns: Names | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    dataset_name: str | None = None,
    dataset_config_name: str | None = None,
    split: str = "validation",
    label_columns: Names | None = None,
    label_names: Names | None = None,
    skip_bad_rows: bool = False,
    source_lang: str | None = None,
    target_lang: str | None = None,
    summarization: bool | None = None,
    chinese_script: str | None = None,
    whole_word_mask: bool | None = None,
    dialogues: bool | None = None,
    long_texts: str | None = None,
    max_windows: int | None = None,
    tokenizer: TokenizerArgument = None,
    device: str | None = None,
    revision: str | None = None,
) -> dict[str, Any]:
    """Compute the metrics of a model's task on data like its training data.

    Examples that the model's vocabulary cannot read are left out, and counted. A label that a classifier lacks counts
    as a miss, and is listed under `new_labels`.

    Args:
        model: A folder, a Hub name or a loaded model.
        inputs: A path, several paths, a DataFrame, a dataset, or a list of rows.
        validation_file: The command's name for `inputs`.
        validation_target_file: A file of targets, aligned line by line with `inputs`.
        columns, sheet, header, delimiter, encoding: How to read a file, as in `train`. Default: found in the file.
        dataset_name, dataset_config_name, split: A dataset on the Hub or in a folder to read, and the part of it.
        label_columns, label_names, skip_bad_rows, source_lang, target_lang: How to read the rows, as in `train`.
        summarization, chinese_script, whole_word_mask, dialogues, long_texts, max_windows: The options of single
            tasks, as in `train`. Default: as the model was trained.
        tokenizer: A tokenizer or its name. Default: the one beside the model.
        device: `cpu`, `cuda` or `mps`. Default: a GPU if there is one.
        revision: The branch, tag or commit of a model on the Hub.

    Returns:
        The number of examples, the metrics, and the counts of what was skipped, cut or repaired.

    Example:
        tercet.evaluate("sentiment", "test.csv")["accuracy"]
    """
    keywords = dict(locals(), validation_file=validation_file if inputs is None else inputs)
    values = parse_values(options_among(keywords, EVALUATION_OPTIONS), ALL_OPTIONS)
    if "validation_file" not in values and "dataset_name" not in values:
        raise TercetError("--validation_file is required, or else --dataset_name.")
    check_combinations(values)
    data = choose_data(values.get("validation_file"), values, split)
    values = with_language_columns(values) | {"validation_file": data, "dataset_name": None}

    loaded, tokenizer = load(model, tokenizer=tokenizer)
    tokenizer = normalized_if_published(model, loaded, tokenizer)
    config = loaded.config
    sources = resolve_sources(make_group(DataOptions, values), columns_of_model(loaded))
    task = task_for_model(loaded, values, sources)
    # A translator's `input_length` is the longest source that it has seen, but longer ones are scored too.
    max_length = config.max_position_embeddings if task.spec.is_parallel else config.input_length
    processor = task.bind(tokenizer, config, max_length)

    records, reading_counts = read_validation(task, sources.validation)
    if task.spec.has_tokenizer:
        readability = Readability.of_model(tokenizer, config)
        records = list(compress(records, readability.judge([task.view(record).texts for record in records])))
        readability.require_most()
        reading_counts.skipped[UNREADABLE] += readability.unreadable
    table, encoding_counts = encode_validation(processor, records)
    counts = reading_counts + encoding_counts
    counts.report()
    if not len(token_lengths(table)):
        raise TercetError(f"No example of {name_of(sources.validation)} fits into the model's {max_length} positions.")
    metrics = final_metrics(task.evaluator(processor), loaded, records, table)
    if isinstance(processor, FindsNewLabels) and (new_labels := processor.new_labels(records)):
        metrics["new_labels"] = dict(new_labels)
    return {"examples": len(records), **metrics, **counts.to_dict()}
