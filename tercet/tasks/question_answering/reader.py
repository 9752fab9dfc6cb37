"""Reads questions about a context, in the SQuAD layout or as one row for each question."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from ...data.formats.rows import Row, object_row, read_rows
from ...data.sources.counts import DataCounts
from ...data.sources.source import Source
from ...errors import TercetError

Answer = tuple[str, Any]  # the text, and `answer_start` as the file gives it


class Question(NamedTuple):
    question: str
    context: str
    answers: tuple[str, ...]  # every accepted answer; empty if the context does not answer the question
    span: tuple[int, int] | None  # the start and end in `context` of the answer that the model learns


def read_questions(source: Source) -> Iterator[Question]:
    for question in source.map_rows(lambda row: _to_question(row, source.counts), question_rows(source)):
        if not question.question or not question.context.strip():
            source.counts.skipped["questions without text or without a context"] += 1
        elif question.answers and question.span is None:
            source.counts.skipped["questions whose answer is not in their context"] += 1
        else:
            yield question


def _to_question(row: Row, counts: DataCounts) -> Question:
    question = row.text("question").strip()
    context = row.text("context")
    is_impossible = row.cells.get("is_impossible") in (True, "true", "True", "TRUE", "1")
    answers = [] if is_impossible else _read_answers(row)
    return Question(question, context, tuple(text for text, _ in answers), _find_span(answers, context, counts))


def question_rows(source: Source) -> Iterator[Row]:
    """Yield one row for each question, with its context, however deeply the file nests the questions."""
    rows = read_rows(source, ("question", "context", "answer", "answers"))
    return chain.from_iterable(source.map_rows(lambda row: list(_flatten(row)), rows))


def _flatten(row: Row) -> Iterator[Row]:
    if (key := row.find_column(("data", "paragraphs", "qas"))) is None:
        yield row
        return
    if not isinstance(row.cells[key], list):
        raise TercetError(f"{row.where}: {key!r} must be a list.")
    for index, value in enumerate(row.cells[key]):
        child = object_row(f"{row.where}, {key}[{index}]", value)
        if "context" in row.cells:
            child.cells.setdefault("context", row.cells["context"])
        yield from _flatten(child)


def _read_answers(row: Row) -> list[Answer]:
    """Read the answers from SQuAD's list of objects, from the Hub's object of lists, or from plain strings."""
    cell = row.get(row.find_column(("answers", "answer")) or "answers") or []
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
