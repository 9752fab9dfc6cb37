"""Scores a model on labelled data, as its training run scored it on the validation split."""

from itertools import compress
from typing import Any

import torch

from ..architectures.loading import load
from ..architectures.model_command import model_command
from ..data.batching.ragged import token_lengths
from ..data.corpus.run_sources import name_of, resolve_sources
from ..data.corpus.scan import read_validation
from ..errors import TercetError
from ..hub.download import ModelArgument, TokenizerArgument
from ..options.fields import make_group, parse_values
from ..options.groups import DataOptions
from ..options.validation import check_combinations, with_language_columns
from ..tasks.registry import ALL_OPTIONS, EVALUATION_OPTIONS, check_options_apply, columns_of_model, task_of_model
from ..tokenization.readability import UNREADABLE, Readability
from .inputs import choose_data, normalized_if_published, without_dropout


@model_command
@torch.no_grad()
def evaluate(
    model: ModelArgument,
    inputs: Any = None,
    *,
    tokenizer: TokenizerArgument = None,
    split: str = "validation",
    **options: Any,
) -> dict[str, Any]:
    """Compute the metrics of a model's task on data like its training data.

    Examples that the model's vocabulary cannot read are left out, and counted.

    Args:
        model: A folder, a Hub name or a loaded model.
        inputs: A path, several paths, a DataFrame, a dataset, or a list of rows.
        tokenizer: A tokenizer or its name. Default: the one beside the model.
        split: The split to read of a dataset that has several.
        **options: The options of `tercet evaluate`, such as `columns` or `validation_target_file`.

    Returns:
        The number of examples, the metrics, and the counts of what was skipped, cut or repaired.

    Example:
        tercet.evaluate("sentiment", "test.csv")["accuracy"]
    """
    options = options if inputs is None else options | {"validation_file": inputs}
    values = parse_values(options, {name: ALL_OPTIONS[name] for name in EVALUATION_OPTIONS})
    if "validation_file" not in values and "dataset_name" not in values:
        raise TercetError("--validation_file is required, or else --dataset_name.")
    check_combinations(values)
    data = choose_data(values.get("validation_file"), values, split)
    values = with_language_columns(values) | {"validation_file": data, "dataset_name": None}

    loaded, tokenizer = load(model, tokenizer=tokenizer)
    tokenizer = normalized_if_published(model, loaded, tokenizer)
    config = loaded.config
    if (spec := task_of_model(loaded)) is None:
        raise TercetError(f"No task can score a {type(loaded).__name__}.")
    check_options_apply(spec, values)
    sources = resolve_sources(make_group(DataOptions, values), columns_of_model(loaded))
    task = spec.load().for_model(make_group(spec.options, values), sources, config)
    # A translator's `input_length` is the longest source that it has seen, but longer ones are scored too.
    max_length = config.max_position_embeddings if config.is_encoder_decoder else config.input_length
    processor = task.bind(tokenizer, config, max_length)

    records, reading_counts = read_validation(task, sources.validation)
    if spec.has_tokenizer:
        readability = Readability.of_model(tokenizer, config)
        records = list(compress(records, readability.judge([task.user_texts(record) for record in records])))
        readability.require_most()
        reading_counts.skipped[UNREADABLE] += readability.unreadable
    table, encoding_counts = processor.encode_validation(records)
    counts = reading_counts + encoding_counts
    counts.report()
    if not len(token_lengths(table)):
        raise TercetError(f"No example of {name_of(sources.validation)} fits into the model's {max_length} positions.")
    with without_dropout(loaded):
        metrics, outputs = processor.validate(loaded, records, table)
        metrics |= processor.final_metrics(loaded, records, table, metrics["loss"])
        metrics |= processor.score_outputs(records, outputs if len(outputs) else processor.outputs(loaded, records))
    return {"examples": len(records), **metrics, **counts.to_dict()}
