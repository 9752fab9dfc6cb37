"""Reads new data, and gives one result for each input, by whatever head the model has."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.labelled import COLUMN_NAMES, text_columns
from ..data.lines import extension, read_lines
from ..data.questions import question_rows
from ..data.rows import TABLE_EXTENSIONS, read_rows
from ..errors import TercetError
from ..modeling.bert_task_heads import TercetBertForQuestionAnswering, TercetBertForTokenClassification
from ..notices import Tally
from ..pipelines.question_answering import QuestionAnsweringPipeline
from .classifying import classify
from .tagging import find_entities

_CHUNK = 512


def predict(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, path: str, columns: Sequence[str], batch_size: int
) -> Iterator[dict[str, Any]]:
    if isinstance(model, TercetBertForQuestionAnswering):
        questions = ({name: row.text(name) for name in ("question", "context")} for row in question_rows(path))
        reader = QuestionAnsweringPipeline(model=model, tokenizer=tokenizer, device=model.device)
        yield from reader(questions, batch_size=batch_size)
        return
    tags = isinstance(model, TercetBertForTokenClassification)
    if not tags and not type(model).__name__.endswith("ForSequenceClassification"):
        raise TercetError(f"A {type(model).__name__} has no labels to predict. Use translate, generate or fill-mask.")
    tally = Tally()
    inputs = _inputs(path, columns, pairs=getattr(model.config, "text_pairs", False))
    while chunk := list(islice(inputs, _CHUNK)):
        if tags:
            found = find_entities(model, tokenizer, [texts[0] for texts in chunk], batch_size)
            yield from ({"entities": entities} for entities in found)
        else:
            yield from classify(model, tokenizer, chunk, tally, batch_size)
    tally.report()


def _inputs(path: str, columns: Sequence[str], pairs: bool) -> Iterator[list[str]]:
    """From a table, its text columns. From a plain file, each line; a TAB divides it if the model reads pairs."""
    if not columns and extension(path) not in TABLE_EXTENSIONS:
        yield from (line.split("\t", 1) if pairs else [line] for _, line in read_lines(path))
        return
    for row in read_rows(path, (*COLUMN_NAMES, *columns)):
        names = row.choose(columns) or text_columns(row) or list(row.cells)
        if len(names) > 1 + pairs and not (len(names) == 2 and text_columns(row) == names):
            raise TercetError(f"{row.where}: which of the columns {', '.join(names)} is the text? Say with --columns.")
        yield [row.text(name) for name in names]
