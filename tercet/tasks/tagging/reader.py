"""Reads tagged sentences: from a row for each token, or from a row for each sentence with its tags or spans."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, TypeVar

from ...data.cells import follow_a_scheme, is_error_value, parse_container, split_tag
from ...data.formats.conll import CONLL, CONLLU, read_blocks
from ...data.formats.registry import find_format
from ...data.readers.layouts import without_label_studio
from ...data.readers.tokens import SAMPLE_SENTENCES, Sentence, Spans, join_sentences, read_token_rows
from ...data.sources.source import DataCounts, Source, file_extension
from ...data.tables.columns import Column, Kind
from ...data.tables.fields import name_unused, rows_to_learn
from ...data.tables.roles import (
    GOOD_FIT,
    NO_FIT,
    POOR_FIT,
    TAG_COLUMNS,
    TEXT_COLUMNS,
    TEXT_HINTS,
    TOKEN_COLUMNS,
    Role,
    assign_roles,
)
from ...data.tables.table import Row, Table, as_table, holds_objects, open_table
from ...errors import TercetError
from ...utils.iteration import peek
from .paired_files import BRAT, aligned_lines, read_brat
from .spans import parse_spans, tag_spans
from .tags import Tagged, choose_converter

_SPAN_COLUMNS = ("label", "labels", "entities", "spans", "annotations")
_JUDGED_ROWS = 50
_TOKEN_SEPARATOR = "\x02"  # as PaddleNLP's corpora have it

Item = TypeVar("Item")


def read_tagged(source: Source, annotations: Source | None = None) -> Iterator[Tagged]:
    """Yield the tagged sentences. `source.columns` names the tokens and the tags, or the text and the spans.

    `annotations` is a second file with the tags or the entities, if `source` holds only the text.
    """
    if annotations and file_extension(annotations.name) == BRAT:
        return read_brat(source, annotations)
    if annotations:
        sentences = source.map_rows(lambda row: _to_sentence(row, "tokens", "tags"), aligned_lines(source, annotations))
        return _to_records(source, sentences, is_deliberate=True)
    file_format = find_format(source)
    if not holds_objects(source) and not _has_a_sentence_on_each_row(source):
        return _to_records(source, read_token_rows(source, file_format), file_format is CONLLU)
    table = without_label_studio(open_table(source, (*TOKEN_COLUMNS, *TAG_COLUMNS, *TEXT_COLUMNS)), "labels")
    if not table.columns:
        return iter(())
    if not source.columns and any(_chunked_utterances(table.sample[0].cells)):
        source.say("each utterance is joined from its pieces, and its intent is not used")
        table = as_table(source, None, chain.from_iterable(map(_join_chunks, table.rows)))
    if any(map(_holds_spans, table.columns)) and not _names_other_tags(table):
        return _read_spans(table)
    roles = [_Tokens("tokens", (*TOKEN_COLUMNS, *TEXT_COLUMNS), ranked=True), _Tags("tags", TAG_COLUMNS, ranked=True)]
    tokens, tags = assign_roles(table, roles).values()
    rows = rows_to_learn(table, [tokens, tags])
    rows = _without_errors(source, rows, lambda row: (row.cells.get(tokens), row.cells.get(tags)))
    return _to_records(source, source.map_rows(lambda row: _to_sentence(row, tokens, tags), rows), False)


def _without_errors(source: Source, items: Iterable[Item], cells: Callable[[Item], Iterable[Any]]) -> Iterator[Item]:
    """Leave out the rows or sentences that have an error such as #N/A among their `cells`. Their tags are unknown."""
    for item in items:
        if any(map(is_error_value, cells(item))):
            source.counts.skipped["sentences with an error such as #N/A in place of a tag"] += 1
        else:
            yield item


def _to_records(source: Source, sentences: Iterator[Sentence], is_deliberate: bool) -> Iterator[Tagged]:
    sentences = _without_errors(source, sentences, lambda sentence: (tag for _, tag, _ in sentence))
    sample, sentences = peek(sentences, SAMPLE_SENTENCES)
    to_iob2 = choose_converter(source, sample, is_deliberate or bool(source.columns))

    def to_record(joined: tuple[str, Spans, Sentence]) -> Tagged:
        text, spans, sentence = joined
        return Tagged(text, spans, to_iob2(sentence))

    return source.map_rows(to_record, join_sentences(sentences))


def _has_a_sentence_on_each_row(source: Source) -> bool:
    """Return whether most rows of a table have a cell with several tags, or with spans."""
    file_format = find_format(source)
    if file_format in (CONLL, CONLLU) or not os.path.isfile(source.name):
        return False
    unseen = replace(source, counts=DataCounts())  # what is skipped here is counted when the file is read
    rows = [cells for cells, _ in islice(chain.from_iterable(read_blocks(unseen, file_format)), _JUDGED_ROWS)]
    rows = [cells for cells in rows if not any(map(is_error_value, cells))] or rows
    if any(parse_spans(cell) for cells in rows for cell in cells):
        return True
    return sum(any(_are_tags(_as_list(cell)) for cell in cells[1:]) for cells in rows) >= max(1, len(rows) / 2)


def _as_list(cell: Any) -> list[Any]:
    """Return the items of a list, or of a text that spells one or that has separators."""
    value = parse_container(cell)
    if isinstance(value, str):
        return value.split(_TOKEN_SEPARATOR if _TOKEN_SEPARATOR in value else None)
    return list(value) if isinstance(value, list | tuple) else []


def _are_tags(items: Sequence[Any]) -> bool:
    return len(items) > 1 and all(str(item).isdecimal() or split_tag(str(item)) for item in items)


@dataclass(frozen=True)
class _Tags(Role):
    def fit(self, column: Column) -> float:
        tags = [str(tag) for cell in column.cells[:_JUDGED_ROWS] for tag in _as_list(cell)]
        if tags and follow_a_scheme(tags):
            return GOOD_FIT
        return (GOOD_FIT + POOR_FIT) / 2 if column.kind is Kind.LIST else NO_FIT


@dataclass(frozen=True)
class _Tokens(Role):
    def fit(self, column: Column) -> float:
        if all(_are_tags(_as_list(cell)) for cell in column.cells[:_JUDGED_ROWS]):
            return NO_FIT
        return GOOD_FIT if column.kind is Kind.LIST else super().fit(column)


def _to_sentence(row: Row, token_column: str, tag_column: str) -> Sentence:
    """Pair the tokens and the tags. A text that has as many characters as there are tags is tagged by character."""
    cell = row.get(token_column)
    if not isinstance(cell, list | str) or not isinstance(row.get(tag_column), list | str):
        raise TercetError(f"{row.where}: {token_column!r} and {tag_column!r} must be lists.")
    tags = _as_list(row.cells[tag_column])
    tokens = cell if len(cell) == len(tags) else _as_list(cell)
    if len(tokens) != len(tags):
        raise TercetError(f"{row.where}: {len(tokens)} tokens, but {len(tags)} tags.")
    return [(str(token), str(tag), row.where) for token, tag in zip(tokens, tags, strict=True)]


def _chunked_utterances(value: Any) -> Iterator[Mapping[str, Any]]:
    """Yield the objects, at any depth, whose `data` lists the pieces of a text, as Snips writes them."""
    if isinstance(value, Mapping):
        chunks = value.get("data")
        if chunks and isinstance(chunks, list) and all(map(_is_chunk, chunks)):
            yield value
            return
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _chunked_utterances(item)


def _is_chunk(item: Any) -> bool:
    is_text = isinstance(item, Mapping) and isinstance(item.get("text"), str)
    return is_text and item.keys() <= {"text", "entity", "slot_name"}


def _join_chunks(row: Row) -> Iterator[Row]:
    """Yield a row with a text and its spans for each utterance. The name of a slot counts before its entity's."""
    for number, utterance in enumerate(_chunked_utterances(row.cells), start=1):
        text, spans = "", []
        for chunk in utterance["data"]:
            if name := chunk.get("slot_name") or chunk.get("entity"):
                spans.append([len(text), len(text) + len(chunk["text"]), name])
            text += chunk["text"]
        others = {name: cell for name, cell in utterance.items() if name != "data"}
        yield Row(f"{row.where}, utterance {number}", others | {"text": text, "entities": spans})


def _holds_spans(column: Column) -> bool:
    return any(map(parse_spans, column.cells))


def _names_other_tags(table: Table) -> bool:
    """Return whether tags for each token are wanted, in a table that has spans too."""
    if table.source.columns:
        return not _holds_spans(table.column(table.resolve(table.source.columns)[-1]))
    named = (column for column in table.columns if column.name in TAG_COLUMNS)
    return any(column.kind is Kind.LIST and any(column.cells) for column in named if not _holds_spans(column))


@dataclass(frozen=True)
class _Spans(Role):
    def fit(self, column: Column) -> float:
        return GOOD_FIT if _holds_spans(column) else NO_FIT


def _read_spans(table: Table) -> Iterator[Tagged]:
    source = table.source
    roles = [Role("text", TEXT_COLUMNS, hints=TEXT_HINTS, ranked=True), _Spans("entities", _SPAN_COLUMNS, ranked=True)]
    text_column, span_column = assign_roles(table, roles).values()

    def to_record(row: Row) -> Tagged:
        if (spans := parse_spans(row.cells.get(span_column))) is None:
            raise TercetError(f"{row.where}: each entity in {span_column!r} needs a start, an end and a label.")
        if isinstance(row.get(text_column), list):
            raise TercetError(
                f"{row.where}: {text_column!r} is a list, but the offsets of entities must count the characters of one "
                "text. For a list of tokens, give a list with a tag for each token."
            )
        name_unused(source, (name for span in spans for name in span.unused_fields), within="an entity")
        return tag_spans(row.text(text_column), spans, row.where, source.counts)

    rows = rows_to_learn(table, [text_column, span_column])
    for record in source.map_rows(to_record, _without_errors(source, rows, lambda row: [row.cells.get(span_column)])):
        if record.tags:
            yield record
        else:
            source.counts.skipped["rows without text"] += 1
