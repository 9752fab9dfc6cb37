"""Predicts labels, entities, answers or forecasts for new data."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain, compress, islice, repeat
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TextIO

from ..architectures.model_command import model_command
from ..data.output.table_output import OutputPath, check_not_an_input, check_output_file, write_table
from ..data.output.writers import WRITERS
from ..data.readers.inputs import InputRow, Inputs, is_typed, table_inputs
from ..data.sources.resolve import check_rereadable
from ..data.sources.source import DataCounts, Source
from ..data.tables.table import open_table
from ..errors import TercetError
from ..options.fields import make_group, parse_values
from ..options.keywords import Names, options_among
from ..tasks.prediction import FindsItems, Predictor, Result, ReviewOptions, Reviews
from ..tasks.registry import ALL_OPTIONS, PREDICTION_OPTIONS, check_options_apply, columns_of_model, task_of
from ..tokenization.readability import UNREADABLE, Readability
from ..utils.iteration import chunks
from ..utils.logging import logger
from .engines import TO_PREDICT, EngineName, open_engine
from .inputs import input_sources, read_once, require_at_least, row_progress

if TYPE_CHECKING:
    from ..hub.download import ModelArgument, TokenizerArgument

_INPUTS_AT_ONCE = 512
_REMARKS = ("needs_review", "unfamiliar", "evidence")  # on a prediction. Their columns have no prefix.


@model_command
def predict(
    model: "ModelArgument",
    inputs: Any = None,
    *,
    output: OutputPath | TextIO | None = None,
    layout: str = "columns",
    target_accuracy: float | None = None,
    fast: bool = False,
    explain: bool = False,
    batch_size: int = 16,
    long_texts: str | None = None,
    max_windows: int | None = None,
    engine: EngineName = "torch",
    quantization: Literal["int8"] | None = None,
    columns: Names | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    dataset_name: str | None = None,
    dataset_config_name: str | None = None,
    split: str = "test",
    tokenizer: "TokenizerArgument" = None,
    device: str | None = None,
    revision: str | None = None,
) -> list[Result] | None:
    """Run a classifier, a tagger, a question-answering model or a forecaster.

    Args:
        model: A folder, a Hub name or a loaded model.
        inputs: A text, a list of texts or rows, a DataFrame, a dataset, or a path. A single string is a path if such a
            file exists, so pass text that you do not control in a list.
        output: A .csv, .tsv, .xlsx, .xlsm or .jsonl file. It gets the input's rows with the predictions beside them.
            Or an open text stream, which gets one line of JSON for each result.
        layout: For a tagger. With `columns`, a table gets a column for each type of entity. With `rows`, each entity
            gets a row of the table, or a result with the number of its input's `row`.
        target_accuracy: For a classifier. The accuracy that is wanted among the rows whose `needs_review` is false.
            Default: 0.95.
        fast: For a classifier. Its n-gram part answers where it is sure, and the encoder reads only the other texts.
        explain: For a classifier. Adds `evidence`: the stretches of the text that decided, the strongest first.
        batch_size: The number of texts that the model reads at once.
        long_texts: How a classifier reads a text that is longer than its input, as in `train`.
        max_windows: How many windows of a long context a question-answering model reads, as in `train`.
        engine: The library that runs the model. `onnxruntime` runs on the CPU, and starts without torch.
        quantization: `int8` makes onnxruntime faster, with nearly the same result.
        columns, sheet, header, delimiter, encoding: How to read a file, as in `train`. Default: found in the file.
        dataset_name, dataset_config_name, split: A dataset on the Hub or in a folder to read, and the part of it.
        tokenizer: A tokenizer or its name. Default: the one beside the model.
        device: `cpu`, `cuda` or `mps`. Default: a GPU if there is one.
        revision: The branch, tag or commit of a model on the Hub.

    Returns:
        One result for each input, as the command prints it. A forecaster gives one for each step and channel.
        A text that is empty, or that the model's vocabulary cannot read, has a result with empty values.
        A classifier that tercet trained also says whether a result `needs_review`, and its text is `unfamiliar`.
        With `output`, the results are not kept in memory, and None is returned.

    Example:
        tercet.predict("sentiment", ["The room was clean."])[0]["label"]
    """
    keywords = dict(locals())
    require_at_least(1, batch_size=batch_size)
    if target_accuracy is not None and not (isinstance(target_accuracy, Real) and 0 < target_accuracy < 1):
        raise TercetError(f"--target_accuracy must be a number between 0 and 1, such as 0.95, not {target_accuracy!r}.")
    if isinstance(output, str | os.PathLike):
        check_output_file(output)
    opened = open_engine(engine, quantization, TO_PREDICT, model, tokenizer)
    values = parse_values(options_among(keywords, PREDICTION_OPTIONS), ALL_OPTIONS)
    sources = input_sources(inputs, columns_of_model(opened), keywords)
    counts = sources[0].counts if sources else DataCounts()  # the sources share one count
    spec = task_of(opened.head, opened.config)
    assert spec
    check_options_apply(spec, values)
    predictor = spec.predictor(opened, make_group(spec.options, values))
    if layout not in ("columns", "rows"):
        raise TercetError(f"--layout must be columns or rows, not {layout!r}.")
    if layout == "rows" and not isinstance(predictor, FindsItems):
        raise TercetError("--layout rows is for a model that finds entities. Leave it out for this model.")
    review = ReviewOptions(target_accuracy, fast, explain)
    if isinstance(predictor, Reviews):
        predictor.prepare_review(review)
    elif given := [name for name, value in review._asdict().items() if value]:
        raise TercetError(f"--{given[0]} is for a classifier. Leave it out for this model.")
    run: RowRun | SeriesRun
    if isinstance(predictor, Predictor):
        readability = Readability.of_model(opened.tokenizer, opened.config)
        run = (ItemRun if layout == "rows" else RowRun)(predictor, batch_size, readability, counts)
    else:
        run = SeriesRun(predictor.forecast)

    results = None
    if output is None:
        results = list(run.results(sources, progress=True))
    elif isinstance(output, str | os.PathLike):
        check_not_an_input(output, sources)
        run.write(sources, output)
    else:
        for result in run.results(sources, progress=not output.isatty()):
            print(json.dumps(result, ensure_ascii=False), file=output)
    counts.report()
    return results


@dataclass(frozen=True)
class RowRun:
    """Gives one result for each row, in constant memory."""

    predictor: Predictor
    batch_size: int
    readability: Readability
    counts: DataCounts

    def results(self, sources: Sequence[Source], progress: bool) -> Iterable[Result]:
        rows = (row for source in sources for row in self._read(source).rows)
        return map(self._answer_typed, rows) if any(map(is_typed, sources)) else self._stream(rows, None, progress)

    def write(self, sources: Sequence[Source], output: OutputPath) -> None:
        columns = self.predictor.columns
        if isinstance(self.predictor, FindsItems) and not WRITERS[Path(output).suffix.lower()].holds_lists:
            columns = self.predictor.item_columns

        def new_cells(rows: Iterator[InputRow], total: int) -> Iterator[list[Any]]:
            return (list(columns(result).values()) for result in self._stream(rows, total))

        names = [one if one in _REMARKS else f"predicted_{one}" for one in columns(self.predictor.empty_result)]
        write_table(output, map(self._read, sources), names, new_cells)

    def _read(self, source: Source) -> Inputs:
        read_once(source)
        return self.predictor.read_inputs(replace(source, reader=lambda one: self.predictor.read_inputs(one).rows))

    def _stream(self, rows: Iterable[InputRow], total: int | None, progress: bool = True) -> Iterator[Result]:
        def answers() -> Iterator[Result]:
            with row_progress("Predicting", total, progress) as bar:
                for chunk in chunks(rows, _INPUTS_AT_ONCE):
                    results = self._answer(chunk)
                    bar.update(len(results))  # all at once, or the first row would seem to take the chunk's time
                    yield from results

        return self.readability.all_or_none(answers())

    def _answer(self, rows: Sequence[InputRow]) -> list[Result]:
        """Return one result for each row. A row that is empty or unreadable gets empty values."""
        verdicts = self.readability.judge([() if row.is_empty else row.texts for row in rows])
        self.counts.skipped[UNREADABLE] = self.readability.unreadable
        is_answered = [is_readable and not row.is_empty for row, is_readable in zip(rows, verdicts, strict=True)]
        found: Iterator[Result] = iter(())
        if texts := [row.texts for row in compress(rows, is_answered)]:
            results, counts = self.predictor.predict(texts, self.batch_size)
            self.counts.cut.update(counts.cut)
            found = iter(results)
        return [next(found) if answered else deepcopy(self.predictor.empty_result) for answered in is_answered]

    def _answer_typed(self, row: InputRow) -> Result:
        """Answer one line at once. Someone who types an unreadable line is told so, and can go on."""
        unreadable = self.readability.unreadable
        (result,) = self._answer([row])
        if self.readability.unreadable > unreadable:
            logger.warning("The model's vocabulary cannot read this text.")
        return result


class ItemRun(RowRun):
    """Gives one result for each item that is found in a row, as `--layout rows` asks."""

    def results(self, sources: Sequence[Source], progress: bool) -> Iterable[Result]:
        found = map(self._items, super().results(sources, progress))
        return ({"row": number} | item for number, items in enumerate(found, start=1) for item in items)

    def write(self, sources: Sequence[Source], output: OutputPath) -> None:
        def new_cells(rows: Iterator[InputRow], total: int) -> Iterator[list[Any]]:
            return ([list(item.values()) for item in self._items(result)] for result in self._stream(rows, total))

        names = [f"predicted_{name}" for name in self._items(self.predictor.empty_result)[0]]
        write_table(output, map(self._read, sources), names, new_cells, repeats_rows=True)

    def _items(self, result: Result) -> list[Result]:
        assert isinstance(self.predictor, FindsItems)
        return self.predictor.item_rows(result)


@dataclass(frozen=True)
class SeriesRun:
    """Reads each source as a whole series, and gives a result for each channel and each step to come."""

    forecast: Callable[[Source], Iterable[Result]]

    def results(self, sources: Sequence[Source], progress: bool) -> Iterable[Result]:
        return chain.from_iterable(map(self.forecast, sources))

    def write(self, sources: Sequence[Source], output: OutputPath) -> None:
        """Write the rows of a series, and below them a row for each step to come, with a column for each channel."""
        if len(sources) != 1:
            raise TercetError("A series is one file. Join the files, with a column for each channel.")
        (source,) = sources
        check_rereadable(source)
        steps: dict[str, dict[str, float]] = {}  # by time, then by channel
        for result in self.forecast(source):
            steps.setdefault(result["time"], {})[result["channel"]] = result["prediction"]
        names = [f"predicted_{name}" for name in ("time", *next(iter(steps.values())))]
        past = table_inputs(open_table(source, every_row=True), lambda row: ())
        future = Inputs((), repeat(InputRow((), ()), len(steps)))

        def new_cells(rows: Iterator[InputRow], total: int) -> Iterator[Sequence[Any]]:
            for _ in islice(rows, total - len(steps)):
                yield [None] * len(names)
            yield from ([time, *values.values()] for time, values in steps.items())

        write_table(output, [past, future], names, new_cells)
