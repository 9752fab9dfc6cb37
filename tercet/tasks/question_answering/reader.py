"""Reads questions about a context, in the SQuAD layout or as one row for each question."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from ...data.cells import parse_container
from ...data.readers.inputs import Inputs, table_inputs, texts_in
from ...data.sources.source import DataCounts, Source
from ...data.tables.columns import Column
from ...data.tables.roles import GOOD_FIT, NO_FIT, Role, assign_roles, usual_names
from ...data.tables.table import Row, Table, as_table, object_row, read_header_and_rows
from ...errors import TercetError

Answer = tuple[str, Any]  # the text, and `answer_start` as the file gives it

_QUESTION = Role("question", ("query", "query_text", "question_text", "问题"), ranked=True)
_CONTEXT_COLUMNS = ("context_text", "passage", "paragraph", "document", "text", "上下文", "段落", "文章", "原文")
_CONTEXT = Role("context", _CONTEXT_COLUMNS, ranked=True)
_ANSWER_COLUMNS = ("answer", "answer_text", "答案", "回答")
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
    for question in source.map_rows(lambda row: _to_question(row, columns, source.counts), table.rows):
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
    return as_table(source, header, flattened, may_be_empty=every_row)


def _flatten(row: Row) -> Iterator[Row]:
    if (key := row.find_column(("data", "paragraphs", "qas"))) is None:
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
    is_impossible = row.cells.get("is_impossible") in (True, "true", "True", "TRUE", "1")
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
                (item["text"], item.get("answer_start")) if isinstance(item, dict) else (item, row_start)
                for item in (cell if isinstance(cell, list) else [cell])
            ]
    except (KeyError, ValueError, TypeError) as error:
        raise TercetError(f"{row.where}: each answer needs a `text` and an `answer_start`.") from error
    return [(str(text), start) for text, start in answers if str(text).strip()]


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
