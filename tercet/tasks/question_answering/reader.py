"""Reads questions about a context, in the SQuAD layout or as one row for each question."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from ...data.cells import parse_container
from ...data.readers.inputs import Inputs, table_inputs, texts_in
from ...data.readers.layouts import lift_data, without_label_studio
from ...data.sources.source import DataCounts, Source
from ...data.tables.columns import Column
from ...data.tables.fields import name_unused, rows_to_learn
from ...data.tables.roles import GOOD_FIT, NO_FIT, Role, assign_roles, usual_names
from ...data.tables.table import Row, Table, as_table, object_row, read_header_and_rows
from ...errors import TercetError

Answer = tuple[str, Any]  # the text, and `answer_start` as the file gives it

_QUESTION = Role("question", ("query", "query_text", "question_text", "问题"), ranked=True)
_CONTEXT_COLUMNS = ("context_text", "passage", "paragraph", "document", "text", "上下文", "段落", "文章", "原文")
_CONTEXT = Role("context", _CONTEXT_COLUMNS, ranked=True)
_ANSWER_COLUMNS = ("answer", "answer_text", "答案", "回答")
_DOCUMENT_COLUMNS = ("documents", "passages", "contexts", "ctxs")
_DOCUMENT_TEXTS = ("paragraphs", "passage_text", "text", "content")
_SPAN_COLUMNS = ("fake_answers", "spans", "label")  # of DuReader, Prodigy and Label Studio
_TRUE, _FALSE = ("true", "1", "1.0", "yes"), ("false", "0", "0.0", "no")
# Each field that can say that the context has no answer, with the values that say so.
_UNANSWERABLE = {
    **dict.fromkeys(("is_impossible", "impossible", "unanswerable", "is_unanswerable", "no_answer"), _TRUE),
    **dict.fromkeys(("answerable", "is_answerable", "has_answer"), _FALSE),
}
_JUDGED_ROWS = 50


class Question(NamedTuple):
    question: str
    context: str
    answers: tuple[str, ...]  # every accepted answer; empty if the context does not answer the question
    span: tuple[int, int] | None  # the start and end in `context` of the answer that the model learns


@dataclass(frozen=True)
class _Answers(Role):
    """Answers may hold anything, but are found inside another cell of their row."""

    contained: Collection[str] = ()  # the columns of which that is true

    def fit(self, column: Column) -> float:
        return GOOD_FIT if column.name in self.contained or self.is_named(column) else NO_FIT


def read_questions(source: Source) -> Iterator[Question]:
    """Yield the questions. `source.columns` names the question, the context and the answer."""
    table = _open_questions(source, every_row=False)
    contained = [column.name for column in table.columns if _is_contained(column, table)]
    answers = _Answers("answers", _ANSWER_COLUMNS, ranked=True, contained=contained)
    columns = assign_roles(table, [_QUESTION, _CONTEXT, answers], _longer_context)
    if columns and not source.columns and not _look_like_questions(table, columns, answers):
        raise table.refusal(
            "expected a question, a context and an answer", "If the columns hold those, name them with --columns."
        )
    rows = rows_to_learn(table, [*columns.values(), "answer_start", *_UNANSWERABLE])
    for question in source.map_rows(lambda row: _to_question(row, columns, source.counts), rows):
        if not question.question or not question.context.strip():
            source.counts.skipped["questions without text or without a context"] += 1
        elif question.answers and question.span is None:
            source.counts.skipped["questions whose answer is not in their context"] += 1
        else:
            yield question


def read_question_inputs(source: Source) -> Inputs:
    """Return every question with its context, to predict for. Answers are not needed."""
    table = _open_questions(source, every_row=True)
    roles = [_QUESTION, _CONTEXT, *([Role("answers")] if len(source.columns) == 3 else [])]
    columns = list(assign_roles(table, roles, _longer_context).values())[:2]
    return table_inputs(table, lambda row: texts_in(row, columns))


def _open_questions(source: Source, every_row: bool) -> Table:
    """Open a table with one row for each question, however deeply the file nests the questions."""
    names = (*usual_names([_QUESTION, _CONTEXT]), "answers", *_ANSWER_COLUMNS)
    header, rows = read_header_and_rows(source, names, every_row)
    flattened = chain.from_iterable(source.map_rows(lambda row: list(_flatten(row)), rows))
    table = as_table(source, header, map(lift_data, flattened) if every_row else flattened, may_be_empty=every_row)
    table = table if every_row else without_label_studio(table, "labels")
    if source.columns or header:
        return table
    rows = source.map_rows(lambda row: _with_span_answers(_with_joined_documents(row, source)), table.rows)
    return as_table(source, header, rows, may_be_empty=True)


def _with_joined_documents(row: Row, source: Source) -> Row:
    """Make one context of a list of documents, as in DuReader. If some are selected, only those count."""
    key = row.find_column(_DOCUMENT_COLUMNS)
    if not key or not isinstance(row.cells[key], list) or row.find_column(("context", *_CONTEXT_COLUMNS)):
        return row
    documents = [one if isinstance(one, Mapping) else {"text": one} for one in row.cells[key]]
    unused = (name for one in documents for name in one if name not in ("is_selected", *_DOCUMENT_TEXTS))
    name_unused(source, map(str, unused), within="a document")
    paragraphs: list[Any] = []
    for document in [one for one in documents if one.get("is_selected")] or documents:
        found = next((document[name] for name in _DOCUMENT_TEXTS if name in document), None)
        paragraphs += found if isinstance(found, list) else [found]
    if not all(isinstance(paragraph, str) for paragraph in paragraphs):
        return row
    others = {name: cell for name, cell in row.cells.items() if name != key}
    return replace(row, cells=others | {"context": "\n".join(paragraphs)})


def _with_span_answers(row: Row) -> Row:
    """Put the spans of the context first among the answers. Answers in free words are then only scored against."""
    key = row.find_column(_SPAN_COLUMNS)
    written = row.cells.get("answers", [])
    if not key or not isinstance(spans := row.cells[key], list) or not isinstance(written, list):
        return row
    if key != "fake_answers" and not all(isinstance(span, Mapping) and "start" in span for span in spans):
        return row
    if not spans and row.cells.get("answer", "accept") not in ("accept", "reject", "ignore"):
        return row
    others = {name: cell for name, cell in row.cells.items() if name != key}
    return replace(row, cells=others | {"answers": [*spans, *written]})


def _look_like_questions(table: Table, columns: Mapping[str, str], answers: Role) -> bool:
    """Return whether a name or the content shows questions. In a log, too, a cell may hold a piece of another."""
    question, context, answer = (table.column(columns[role]) for role in ("question", "context", "answers"))
    if _QUESTION.is_named(question) or _QUESTION.is_hinted(question) or answers.is_named(answer):
        return True
    asks = 2 * sum(text[-1] in "?？؟" for text in question.values) >= len(question.values)
    return asks or (question.has_sentences and context.has_sentences and not answer.repeats)


def _flatten(row: Row) -> Iterator[Row]:
    if (key := row.find_column(("data", "paragraphs", "qas"))) is None or isinstance(row.cells[key], Mapping):
        yield row
        return
    if not isinstance(row.cells[key], list):
        raise TercetError(f"{row.where}: {key!r} must be a list.")
    inherited = {name: cell for name, cell in row.cells.items() if isinstance(cell, str) and name != "version"}
    for index, value in enumerate(row.cells[key]):
        child = object_row(f"{row.where}, {key}[{index}]", value)
        cells = inherited | child.cells
        yield from _flatten(Row(child.where, cells, original=cells))


def _is_contained(column: Column, table: Table) -> bool:
    rows = [row.cells for row, cell in zip(table.sample, column.cells, strict=True) if cell][:_JUDGED_ROWS]

    def is_inside(cells: Mapping[str, Any]) -> bool:
        texts = [cell for name, cell in cells.items() if name != column.name and isinstance(cell, str)]
        return any(str(cells[column.name]) in text for text in texts if text != cells[column.name])

    return sum(map(is_inside, rows)) > len(rows) / 2


def _longer_context(columns: Mapping[str, Column]) -> Any:
    """Prefer the context that holds the answers, and else the one that is no question and is longer."""
    context = columns["context"]
    answers = columns["answers"].cells if "answers" in columns else ()
    holds = sum(str(answer) in str(text) for answer, text in zip(answers, context.cells, strict=False))
    return holds, -sum(text[-1] in "?？" for text in context.values), context.mean_length


def _to_question(row: Row, columns: Mapping[str, str], counts: DataCounts) -> Question:
    question = row.text(columns["question"]).strip()
    context = row.text(columns["context"])
    is_impossible = any(str(row.cells.get(name)).strip().lower() in says for name, says in _UNANSWERABLE.items())
    answers = [] if is_impossible else _read_answers(row, columns["answers"], context)
    return Question(question, context, tuple(text for text, _ in answers), _find_span(answers, context, counts))


def _read_answers(row: Row, column: str, context: str) -> list[Answer]:
    """Read the answers from SQuAD's list of objects, from the Hub's object of lists, or from plain strings."""
    cell = row.get(column)
    if isinstance(cell, str) and cell not in context:  # a table spells a list or an object as text
        cell = parse_container(cell)
    if cell is None:
        return []
    try:
        if isinstance(cell, dict):
            texts = cell["text"] if isinstance(cell["text"], list) else [cell["text"]]
            starts = cell.get("answer_start")
            answers = list(zip(texts, starts if isinstance(starts, list) else [starts] * len(texts), strict=True))
        else:
            row_start = row.cells.get("answer_start")  # a table has a column for the start
            answers = [
                _read_span(item, context) if isinstance(item, dict) else (item, row_start)
                for item in (cell if isinstance(cell, list) else [cell])
                if not (isinstance(item, dict) and item.get("answer") in ("reject", "ignore"))
            ]
    except (KeyError, ValueError, TypeError) as error:
        raise TercetError(f"{row.where}: each answer needs a `text` and an `answer_start`.") from error
    return [(str(text), start) for text, start in answers if str(text).strip()]


def _read_span(span: Mapping[str, Any], context: str) -> Answer:
    text = span["text"] if "text" in span else context[span["start"] : span["end"]]
    return text, span.get("answer_start", span.get("start"))


def _find_span(answers: list[Answer], context: str, counts: DataCounts) -> tuple[int, int] | None:
    """Find the first answer that is in the context, at the occurrence nearest to its given start."""
    for text, given_start in answers:
        stripped = text.strip()
        number = re.fullmatch(r"(\d{1,12})(\.0+)?", str(given_start))
        expected = int(number[1]) + text.index(stripped) if number else 0
        if starts := [match.start() for match in re.finditer(f"(?={re.escape(stripped)})", context)]:
            start = min(starts, key=lambda position: abs(position - expected))
            if given_start not in (None, "") and start != expected:
                counts.repaired["answers whose answer_start was wrong"] += 1
            return start, start + len(stripped)
    return None
