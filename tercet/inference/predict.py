"""Predicts labels, entities, answers or forecasts for new data."""

from collections.abc import Iterator
from typing import Any

from ..architectures.loading import load
from ..data.corpus.run_sources import RunSources
from ..data.formats.unlabelled import read_unlabelled
from ..data.sources.source import Source
from ..errors import TercetError
from ..hub.download import ModelArgument, TokenizerArgument
from ..tasks.question_answering.reader import question_rows
from ..tasks.registry import task_of_model
from ..utils.iteration import chunks
from .inputs import input_sources, require_at_least, without_dropout

_INPUTS_AT_ONCE = 512


def predict(model: ModelArgument, inputs: Any = None, **options: Any) -> list[dict[str, Any]]:
    """Run a classifier, a tagger, a question-answering model or a forecaster.

    Args:
        model: A folder, a Hub name or a loaded model.
        inputs: A text, a list of texts or rows, a DataFrame, a dataset, or a path. A single string is a path if such a
            file exists, so pass text that you do not control in a list.
        **options: `tokenizer`, and the options of `tercet predict`, such as `columns` and `batch_size`.

    Returns:
        One result for each input, as the command prints it. A forecaster gives one for each step and channel.

    Example:
        tercet.predict("sentiment", ["The room was clean."])[0]["label"]
    """
    return list(stream_predictions(model, inputs, **options))


def stream_predictions(
    model: ModelArgument,
    inputs: Any,
    *,
    tokenizer: TokenizerArgument = None,
    batch_size: int = 16,
    split: str = "test",
    **options: Any,
) -> Iterator[dict[str, Any]]:
    """Yield the results of `predict` as they are computed, in constant memory."""
    require_at_least(1, batch_size=batch_size)
    loaded, tokenizer = load(model, tokenizer=tokenizer)
    sources = input_sources(loaded, inputs, split, options)
    if (spec := task_of_model(loaded)) is None:
        raise TercetError(f"A {type(loaded).__name__} has no labels to predict. Train it on a task first.")
    task = spec.load().for_model(spec.options(), RunSources(), loaded.config)
    processor = task.bind(tokenizer, loaded.config, loaded.config.input_length)
    with without_dropout(loaded):
        for source in sources:
            if not processor.input_roles:
                yield from processor.predict(loaded, source, batch_size)
                continue
            for texts in chunks(_read_inputs(source, processor.input_roles), _INPUTS_AT_ONCE):
                results, counts = processor.predict_texts(loaded, texts, batch_size)
                source.counts.cut += counts.cut
                yield from results
    if sources:
        sources[0].counts.report()  # the sources share one count


def _read_inputs(source: Source, roles: tuple[str, ...]) -> Iterator[list[str]]:
    if "context" in roles:
        return ([row.text(role) for role in roles] for row in question_rows(source))
    return read_unlabelled(source, pairs=len(roles) == 2)
