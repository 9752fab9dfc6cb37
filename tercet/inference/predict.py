"""Predicts labels, entities, answers or forecasts for new data."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from typing import Any

from transformers import PreTrainedModel

from ..architectures.loading import load
from ..architectures.model_command import model_command
from ..data.corpus.run_sources import RunSources
from ..data.readers.inputs import InputRow, Inputs, is_typed, read_text_inputs
from ..data.sources.source import DataCounts, Source
from ..errors import TercetError
from ..hub.download import ModelArgument, TokenizerArgument
from ..options.fields import make_group, parse_values
from ..tasks.base import Processor
from ..tasks.question_answering.reader import read_question_inputs
from ..tasks.registry import ALL_OPTIONS, PREDICTION_OPTIONS, check_options_apply, columns_of_model, task_of_model
from ..tokenization.readability import UNREADABLE, Readability
from ..utils.iteration import chunks
from ..utils.logging import logger
from .forecast_output import write_forecast
from .inputs import input_sources, read_once, require_at_least, row_progress, without_dropout
from .table_output import OutputPath, check_not_an_input, check_output_file, write_table

_INPUTS_AT_ONCE = 512

Result = dict[str, Any]


@model_command
def predict(
    model: ModelArgument, inputs: Any = None, *, output: OutputPath | None = None, **options: Any
) -> list[Result] | None:
    """Run a classifier, a tagger, a question-answering model or a forecaster.

    Args:
        model: A folder, a Hub name or a loaded model.
        inputs: A text, a list of texts or rows, a DataFrame, a dataset, or a path. A single string is a path if such a
            file exists, so pass text that you do not control in a list.
        output: A .csv, .tsv, .xlsx, .xlsm or .jsonl file. It gets the input's rows with the predictions beside them.
        **options: `tokenizer`, and the options of `tercet predict`, such as `columns` and `batch_size`.

    Returns:
        One result for each input, as the command prints it. A forecaster gives one for each step and channel.
        A text that is empty, or that the model's vocabulary cannot read, has a result with empty values.
        With `output`, the results are not kept in memory, and None is returned.

    Example:
        tercet.predict("sentiment", ["The room was clean."])[0]["label"]
    """
    if output is None:
        return list(stream_predictions(model, inputs, **options))
    check_output_file(output)
    predictor, sources = _prepare(model, inputs, **options)
    check_not_an_input(output, sources)
    with without_dropout(predictor.model):
        predictor.write(sources, output)
    predictor.counts.report()
    return None


def stream_predictions(model: ModelArgument, inputs: Any, *, progress: bool = True, **options: Any) -> Iterator[Result]:
    """Yield the results of `predict` as they are computed, in constant memory. A typed line is answered at once."""
    predictor, sources = _prepare(model, inputs, **options)
    with without_dropout(predictor.model):
        if predictor.processor.input_roles:
            rows = (row for source in sources for row in predictor.read(source).rows)
            results = predictor.typed_results(rows) if any(map(is_typed, sources)) else predictor.streamed_results(rows)
            yield from row_progress("Predicting", results, shown=progress)
        else:
            for source in sources:
                yield from predictor.processor.predict(predictor.model, source, predictor.batch_size)
    predictor.counts.report()


@dataclass(frozen=True)
class _Predictor:
    model: PreTrainedModel
    processor: Processor[Any]
    batch_size: int
    counts: DataCounts  # that of the sources

    def read(self, source: Source) -> Inputs:
        roles = self.processor.input_roles
        if "context" in roles:
            return read_question_inputs(source)
        read_once(source)
        # A classifier that tercet did not train does not say whether it reads pairs.
        is_unknown = not hasattr(self.model.config, "text_pairs") and "entities" not in self.empty_result
        return read_text_inputs(source, None if is_unknown else len(roles) == 2)

    @cached_property
    def empty_result(self) -> Result:
        """The result for an empty text. It has the fields of any other result, each with an empty value."""
        (result,), _ = self.processor.predict_texts(self.model, [["a"] * len(self.processor.input_roles)], 1)
        return {name: type(value)() if isinstance(value, list | dict) else None for name, value in result.items()}

    @cached_property
    def readability(self) -> Readability:
        return Readability.of_model(self.processor.tokenizer, self.model.config)

    def results(self, rows: Sequence[InputRow]) -> list[Result]:
        """Return one result for each row. That of a row which is empty or unreadable has empty values."""
        verdicts = self.readability.judge([() if row.is_empty else row.texts for row in rows])
        self.counts.skipped[UNREADABLE] = self.readability.unreadable
        is_answered = [is_readable and not row.is_empty for row, is_readable in zip(rows, verdicts, strict=True)]
        found: Iterator[Result] = iter(())
        if texts := [row.texts for row in compress(rows, is_answered)]:
            results, counts = self.processor.predict_texts(self.model, texts, self.batch_size)
            self.counts.cut.update(counts.cut)
            found = iter(results)
        return [next(found) if answered else deepcopy(self.empty_result) for answered in is_answered]

    def typed_results(self, rows: Iterable[InputRow]) -> Iterator[Result]:
        """Answer each line at once. Someone who types an unreadable line is told so, and can go on."""
        for row in rows:
            unreadable = self.readability.unreadable
            (result,) = self.results([row])
            if self.readability.unreadable > unreadable:
                logger.warning("The model's vocabulary cannot read this text.")
            yield result

    def streamed_results(self, rows: Iterable[InputRow]) -> Iterator[Result]:
        return self.readability.all_or_none(chain.from_iterable(map(self.results, chunks(rows, _INPUTS_AT_ONCE))))

    def write(self, sources: Sequence[Source], output: OutputPath) -> None:
        if not self.processor.input_roles:
            write_forecast(output, sources, lambda source: self.processor.predict(self.model, source, self.batch_size))
            return

        def new_cells(rows: Iterator[InputRow], total: int) -> Iterator[list[Any]]:
            results = row_progress("Predicting", self.streamed_results(rows), total)
            return (list(_table_fields(result).values()) for result in results)

        names = [f"predicted_{name}" for name in _table_fields(self.empty_result)]
        write_table(output, map(self.read, sources), names, new_cells)


def _prepare(
    model: ModelArgument,
    inputs: Any,
    *,
    tokenizer: TokenizerArgument = None,
    batch_size: int = 16,
    split: str = "test",
    **options: Any,
) -> tuple[_Predictor, list[Source]]:
    require_at_least(1, batch_size=batch_size)
    loaded, tokenizer = load(model, tokenizer=tokenizer)
    own = parse_values({name: options.pop(name, None) for name in PREDICTION_OPTIONS}, ALL_OPTIONS)
    sources = input_sources(columns_of_model(loaded), inputs, split, options)
    if (spec := task_of_model(loaded)) is None:
        raise TercetError(f"A {type(loaded).__name__} has no labels to predict. Train it on a task first.")
    check_options_apply(spec, own)
    task = spec.load().for_model(make_group(spec.options, own), RunSources(), loaded.config)
    processor = task.bind(tokenizer, loaded.config, loaded.config.input_length)
    return _Predictor(loaded, processor, batch_size, sources[0].counts if sources else DataCounts()), sources


def _table_fields(result: Result) -> Result:
    """Return the fields of a result that get a column. Of the scores for all labels, only the chosen ones are kept."""
    if "labels" in result:
        return {"labels": result["labels"], "scores": [result["scores"][label] for label in result["labels"]]}
    main_first = sorted(result, key=lambda name: name not in ("label", "answer"))
    return {name: result[name] for name in main_first if name != "scores"}
