"""Reads tagged tokens, from CoNLL columns or JSON Lines, and converts their tags to IOB2."""

from collections.abc import Iterator, Sequence

from ...data.formats.columns import TAG_COLUMNS, TOKEN_COLUMNS
from ...data.formats.conll import read_conll
from ...data.formats.registry import find_format
from ...data.formats.rows import Row, holds_objects, read_rows
from ...data.formats.tokens import TAG, Sentence, Spans, join_sentences
from ...data.sources.source import Source
from ...errors import TercetError
from .records import Tagged


def read_tagged(source: Source) -> Iterator[Tagged]:
    """Yield the tagged sentences. `source.columns` names the tokens and the tags."""
    if len(source.columns) not in (0, 2):
        raise TercetError(f"--columns must name the tokens and the tags, not {','.join(source.columns)}.")
    if holds_objects(source):
        sentences = source.map_rows(lambda row: _sentence_from_lists(row, source.columns), read_rows(source))
    else:
        sentences = read_conll(source, find_format(source))

    def to_record(joined: tuple[str, Spans, Sentence]) -> Tagged:
        text, spans, sentence = joined
        return Tagged(text, spans, to_iob2(sentence))

    return source.map_rows(to_record, join_sentences(sentences))


def to_iob2(sentence: Sentence) -> list[str]:
    """Convert BIO, IOB1, BIOES, BILOU or BMES tags. A tag without a type, as in word segmentation, gets WORD."""
    tags = []
    open_type = None
    for _, tag, where in sentence:
        if not (match := TAG.fullmatch(tag)):
            raise TercetError(f"{where}: {tag!r} is not a BIO, BIOES or BMES tag such as O or B-PER. See --columns.")
        prefix = match[1]
        entity_type = match[2] or "WORD"
        if prefix is None:
            tags.append("O")
        elif prefix in "IMEL" and entity_type == open_type:
            tags.append(f"I-{entity_type}")
        else:
            tags.append(f"B-{entity_type}")
        open_type = entity_type if prefix in ("B", "I", "M") else None
    return tags


def _sentence_from_lists(row: Row, columns: Sequence[str]) -> Sentence:
    names = row.resolve_columns(columns)
    names = names or [row.find_column(TOKEN_COLUMNS) or "tokens", row.find_column(TAG_COLUMNS) or "tags"]
    tokens, tags = map(row.get, names)
    if not isinstance(tokens, list | str) or not isinstance(tags, list):
        raise TercetError(f"{row.where}: {names[0]!r} and {names[1]!r} must be lists.")
    if len(tokens) != len(tags):
        raise TercetError(f"{row.where}: {len(tokens)} tokens, but {len(tags)} tags.")
    return [(str(token), str(tag), row.where) for token, tag in zip(tokens, tags, strict=True)]
