"""Reads tagged tokens, from CoNLL columns or JSON Lines, and brings their tags into one scheme."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from ...data.formats.cells import read_cells
from ...data.formats.objects import OBJECT_EXTENSIONS
from ...data.formats.rows import Row, read_rows
from ...data.sources.lines import read_lines
from ...data.sources.source import Source
from ...errors import TercetError
from ...tokenization.boundaries import space_between
from ...utils.iteration import peek

CONLL_EXTENSIONS = (".conll", ".iob2", ".iob", ".bio", ".bioes", ".bmes")
_TAG = re.compile(r"O|([BIEMSLU])(?:[-_](.+))?")
_TOKENS = ("tokens", "words", "chars", "text", "sentence")
_TAGS = ("ner_tags", "tags", "labels", "ner", "label")
_TOP_SENTENCES = 1000  # by which the columns are chosen, and tagging by character is told from that by word

Sentence = list[tuple[str, str, str]]  # token, tag, and where they stand


class Tagged(NamedTuple):
    text: str  # the tokens as running text, which is what the model will be given later
    spans: Sequence[tuple[int, int]]  # the characters of each token
    tags: Sequence[str]  # IOB2: every entity opens with B-


def read_tagged(source: Source) -> Iterator[Tagged]:
    """The source's `columns` are the token's and the tag's."""
    if len(source.columns) not in (0, 2):
        raise TercetError(f"--columns must name the tokens and the tags, not {','.join(source.columns)}.")
    is_object = source.extension in OBJECT_EXTENSIONS
    read = source.each(lambda row: _listed(row, source.columns), read_rows(source)) if is_object else _conll(source)
    top, sentences = peek(filter(None, read), _TOP_SENTENCES)
    by_character = all(len(token) == 1 for sentence in top for token, _, _ in sentence)

    def tagged(sentence: Sentence) -> Tagged:
        tokens = [token for token, _, _ in sentence]
        return Tagged(*join_tokens(tokens, by_character and max(map(len, tokens)) == 1), to_iob2(sentence))

    return source.each(tagged, sentences)


def to_iob2(sentence: Sentence) -> list[str]:
    """From BIO, IOB1, BIOES, BILOU or BMES. Bare B, M, E and S, as in word segmentation, get the type WORD."""
    tags, open_type = [], None
    for _, tag, where in sentence:
        if not (match := _TAG.fullmatch(tag)):
            raise TercetError(f"{where}: {tag!r} is not a BIO, BIOES or BMES tag such as O or B-PER. See --columns.")
        role, kind = match[1], match[2] or "WORD"
        tags.append("O" if role is None else f"{'I' if role in 'IMEL' and kind == open_type else 'B'}-{kind}")
        open_type = kind if role in ("B", "I", "M") else None
    return tags


def join_tokens(tokens: Sequence[str], by_character: bool) -> tuple[str, list[tuple[int, int]]]:
    """The running text, and where each token is in it."""
    text, spans = "", []
    for token in tokens:
        text += ("" if by_character else space_between(text, token)) + token
        spans.append((len(text) - len(token), len(text)))
    return text, spans


def _listed(row: Row, columns: Sequence[str]) -> Sentence:
    names = row.choose(columns) or [row.find(_TOKENS) or "tokens", row.find(_TAGS) or "tags"]
    tokens, tags = map(row.get, names)
    if not isinstance(tokens, list | str) or not isinstance(tags, list):
        raise TercetError(f"{row.where}: {names[0]!r} and {names[1]!r} must be lists.")
    if len(tokens) != len(tags):
        raise TercetError(f"{row.where}: {len(tokens)} tokens, but {len(tags)} tags.")
    return [(str(token), str(tag), row.where) for token, tag in zip(tokens, tags, strict=True)]


def _conll(source: Source) -> Iterator[Sentence]:
    top, blocks = peek(_conll_blocks(source), _TOP_SENTENCES)
    if not top:
        return iter(())
    if not all(column.isdecimal() and int(column) for column in source.columns):
        raise TercetError(f"The columns of {source} have no names. Give --columns as numbers, such as 1,2.")
    given = [int(column) - 1 for column in source.columns]
    token, tag = given or _conll_columns([cells for block in top for cells, _ in block])
    names = [cell.lower() for cell in top[0][0][0]]
    if max(token, tag) < len(names) and names[token] + "s" in _TOKENS and {names[tag], names[tag] + "s"} & set(_TAGS):
        del top[0][0]  # a header
    source.say(f"the token is in column {token + 1}, and the tag in column {tag + 1}")

    def sentence(block: list[tuple[list[str], str]]) -> Sentence:
        for cells, where in block:
            if len(cells) <= max(token, tag):
                raise TercetError(f"{where}: expected a token in column {token + 1} and its tag in column {tag + 1}.")
        return [(cells[token], cells[tag], where) for cells, where in block]

    return source.each(sentence, blocks)


def _conll_blocks(source: Source) -> Iterator[list[tuple[list[str], str]]]:
    """For each sentence, the cells and the place of each of its lines."""
    block: list[tuple[list[str], str]] = []
    for number, line in chain(_conll_lines(source), [(0, "")]):
        cells = [cell.strip(" ") for cell in line.split("\t")] if "\t" in line else re.findall("[^ ]+", line)
        if not line.strip() or line.startswith("-DOCSTART-"):
            if block:
                yield block
            block = []
        # A token can begin with # too, but then it has a tag, and its line has no " = ".
        elif not line.startswith("#") or (" = " not in line and any(map(_TAG.fullmatch, cells[1:]))):
            block.append((cells if len(cells) > 1 or line[0] != " " else [" ", *cells], f"{source}, line {number}"))


def _conll_lines(source: Source) -> Iterator[tuple[int, str]]:
    """A spreadsheet may hold the same columns."""
    if source.extension in (".csv", ".xlsx"):
        return ((number, "\t".join(cells)) for number, cells in read_cells(source))
    return read_lines(source)


def _conll_columns(rows: list[list[str]]) -> list[int]:
    """The token comes first, or after a running number. The tag is in the last column with the most tags in it."""
    width = max(2, len(rows[0]))
    token = int(width > 2 and all(cells[0].isdecimal() for cells in rows))
    tags = {
        column: sum(bool(_TAG.fullmatch(cells[column])) for cells in rows if column < len(cells))
        for column in range(width - 1, token, -1)
    }
    return [token, max(tags, key=tags.__getitem__)]
