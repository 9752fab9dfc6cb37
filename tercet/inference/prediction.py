"""Reads new data, and gives one result for each input, by whatever head the model has."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.iteration import chunks
from ..data.labelled import COLUMN_NAMES, text_columns
from ..data.lines import read_lines
from ..data.objects import parse_json
from ..data.questions import question_rows
from ..data.rows import TABLE_EXTENSIONS, Row, object_row, read_rows
from ..data.source import Source
from ..data.tagged import CONLL_EXTENSIONS, join_tokens, read_tagged
from ..errors import TercetError
from ..modeling.bert_task_heads import TercetBertForQuestionAnswering, TercetBertForTokenClassification
from ..pipelines.question_answering import QuestionAnsweringPipeline
from .classifying import classify
from .forecasts import forecast
from .tagging import find_entities

_CHUNK = 512
_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*')


def predict(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, source: Source, batch_size: int
) -> Iterator[dict[str, Any]]:
    if model.config.family == "forecast":
        yield from forecast(model, source)
        return
    if isinstance(model, TercetBertForQuestionAnswering):
        questions = ({name: row.text(name) for name in ("question", "context")} for row in question_rows(source))
        reader = QuestionAnsweringPipeline(model=model, tokenizer=tokenizer, device=model.device)
        yield from reader(questions, batch_size=batch_size)
        return
    tags = isinstance(model, TercetBertForTokenClassification)
    if not tags and not type(model).__name__.endswith("ForSequenceClassification"):
        raise TercetError(f"A {type(model).__name__} has no labels to predict. Use translate, generate or fill-mask.")
    for chunk in chunks(_inputs(source, pairs=getattr(model.config, "text_pairs", False)), _CHUNK):
        if tags:
            found = find_entities(model, tokenizer, [texts[0] for texts in chunk], batch_size)
            yield from ({"entities": entities} for entities in found)
        else:
            yield from classify(model, tokenizer, chunk, source.tally, batch_size)


def _inputs(source: Source, pairs: bool) -> Iterator[list[str]]:
    """From a table, its text columns. From a plain file, each line; a TAB divides it if the model reads pairs."""
    columns = source.columns
    if source.extension in CONLL_EXTENSIONS:
        yield from ([record.text] for record in read_tagged(source))
    elif source.extension in TABLE_EXTENSIONS:
        yield from (_texts(row, columns, pairs) for row in read_rows(source, COLUMN_NAMES))
    else:
        for number, line in read_lines(source):
            where = f"{source}, line {number}"
            if _JSON_OBJECT.fullmatch(line):  # standard input has no extension to tell JSON Lines by
                yield _texts(object_row(where, parse_json(line, source, number)), columns, pairs)
            elif columns:
                yield _texts(Row(where, {str(n): cell for n, cell in enumerate(line.split("\t"), 1)}), columns, pairs)
            else:
                yield line.split("\t", 1) if pairs else [line]


def _texts(row: Row, columns: Sequence[str], pairs: bool) -> list[str]:
    names = row.choose(columns) or text_columns(row)
    if not names and isinstance(tokens := row.cells.get("tokens"), list):
        return [join_tokens(list(map(str, tokens)), all(len(str(token)) == 1 for token in tokens))[0]]
    if len(names or row.cells) > (2 if names or pairs else 1) or not row.cells:
        raise TercetError(f"{row.where}: which of the columns {', '.join(row.cells)} is the text? Say with --columns.")
    return [row.text(name) for name in names or row.cells]
