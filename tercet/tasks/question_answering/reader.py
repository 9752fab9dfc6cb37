"""Reads questions about a context: the SQuAD layout, or its rows as JSON Lines."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from ...data.formats.rows import Row, object_row, read_rows
from ...data.sources.counts import DataCounts
from ...data.sources.source import Source
from ...errors import TercetError


class Question(NamedTuple):
    question: str
    context: str
    answers: tuple[str, ...]  # all that count as right; none if the context does not answer it
    span: tuple[int, int] | None  # the characters of the one that is learnt


def read_questions(source: Source) -> Iterator[Question]:
    for question in source.each(lambda row: _question(row, source.counts), question_rows(source)):
        if not question.question or not question.context.strip():
            source.counts.skipped["questions without text or without a context"] += 1
        elif question.answers and question.span is None:
            source.counts.skipped["questions whose answer is not in their context"] += 1
        else:
            yield question


def _question(row: Row, counts: DataCounts) -> Question:
    question, context = row.text("question").strip(), row.text("context")
    answers = [] if row.cells.get("is_impossible") in (True, "true", "True", "TRUE", "1") else _answers(row)
    return Question(question, context, tuple(text for text, _ in answers), _locate(answers, context, counts))


def question_rows(source: Source) -> Iterator[Row]:
    """One row for each question, with its context, however deep the file nests them."""
    rows = read_rows(source, ("question", "context", "answer", "answers"))
    return chain.from_iterable(source.each(lambda row: list(_flatten(row)), rows))


def _flatten(row: Row) -> Iterator[Row]:
    if (key := row.find(("data", "paragraphs", "qas"))) is None:
        yield row
        return
    if not isinstance(row.cells[key], list):
        raise TercetError(f"{row.where}: {key!r} must be a list.")
    for index, value in enumerate(row.cells[key]):
        child = object_row(f"{row.where}, {key}[{index}]", value)
        if "context" in row.cells:
            child.cells.setdefault("context", row.cells["context"])
        yield from _flatten(child)


def _answers(row: Row) -> list[tuple[str, Any]]:
    """(text, answer_start), from SQuAD's list of objects, the Hub's object of lists, or plain strings."""
    answers = row.get(row.find(("answers", "answer")) or "answers") or []
    try:
        if isinstance(answers, dict):
            texts = answers["text"] if isinstance(answers["text"], list) else [answers["text"]]
            starts = answers.get("answer_start")
            pairs = list(zip(texts, starts if isinstance(starts, list) else [starts] * len(texts), strict=True))
        else:
            beside = row.cells.get("answer_start")  # in a table
            answers = answers if isinstance(answers, list) else [answers]
            pairs = [
                (one["text"], one.get("answer_start")) if isinstance(one, dict) else (one, beside) for one in answers
            ]
    except (KeyError, ValueError, TypeError) as error:
        raise TercetError(f"{row.where}: each answer needs a `text` and an `answer_start`.") from error
    return [(str(text), start) for text, start in pairs if str(text).strip()]


def _locate(answers: list[tuple[str, Any]], context: str, counts: DataCounts) -> tuple[int, int] | None:
    """The first answer that is in the context, at the occurrence nearest to its stated start."""
    for text, stated in answers:
        core = text.strip()
        number = re.fullmatch(r"(\d{1,12})(\.0+)?", str(stated))
        expected = int(number[1]) + text.index(core) if number else 0
        if places := [match.start() for match in re.finditer(f"(?={re.escape(core)})", context)]:
            start = min(places, key=lambda place: abs(place - expected))
            if stated not in (None, "") and start != expected:
                counts.repaired["answers whose answer_start was wrong"] += 1
            return start, start + len(core)
    return None
