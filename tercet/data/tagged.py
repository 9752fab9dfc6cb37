"""Reads tagged tokens, from CoNLL columns or JSON Lines, and brings their tags into one scheme."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import TercetError
from ..notices import notify
from ..tokenization.boundaries import space_between
from .lines import extension, read_lines
from .rows import JSON_EXTENSIONS, read_rows

CONLL_EXTENSIONS = (".conll", ".iob2", ".iob", ".bio", ".bioes", ".bmes")
_TAG = re.compile(r"O|([BIEMSLU])(?:[-_](.+))?")
_TOKENS = ("tokens", "words", "chars", "text", "sentence")
_TAGS = ("ner_tags", "tags", "labels", "ner", "label")

Sentence = list[tuple[str, str, str]]  # token, tag, and where they stand


class Tagged(NamedTuple):
    text: str  # the tokens as running text, which is what the model will be given later
    spans: list[tuple[int, int]]  # the characters of each token
    tags: list[str]  # IOB2: every entity opens with B-


def read_tagged(path: str, columns: Sequence[str]) -> list[Tagged]:
    """`columns` are the token's and the tag's."""
    if len(columns) not in (0, 2):
        raise TercetError(f"--columns must name the tokens and the tags, not {','.join(columns)}.")
    sentences = list(_json(path, columns) if extension(path) in JSON_EXTENSIONS else _conll(path, columns))
    by_character = all(len(token) == 1 for sentence in sentences for token, _, _ in sentence)
    return [
        Tagged(*join_tokens([token for token, _, _ in sentence], by_character), to_iob2(sentence))
        for sentence in sentences
        if sentence
    ]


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


def _json(path: str, columns: Sequence[str]) -> Iterator[Sentence]:
    for row in read_rows(path):
        names = row.choose(columns) or [row.find(_TOKENS) or "tokens", row.find(_TAGS) or "tags"]
        tokens, tags = map(row.get, names)
        if not isinstance(tokens, list | str) or not isinstance(tags, list):
            raise TercetError(f"{row.where}: {names[0]!r} and {names[1]!r} must be lists.")
        if len(tokens) != len(tags):
            raise TercetError(f"{row.where}: {len(tokens)} tokens, but {len(tags)} tags.")
        yield [(str(token), str(tag), row.where) for token, tag in zip(tokens, tags, strict=True)]


def _conll(path: str, columns: Sequence[str]) -> Iterator[Sentence]:
    sentences: list[list[tuple[list[str], str]]] = [[]]
    for number, line in read_lines(path):
        cells = [cell.strip(" ") for cell in line.split("\t")] if "\t" in line else re.findall("[^ ]+", line)
        if not line.strip() or line.startswith("-DOCSTART-"):
            sentences.append([])
        # A token can begin with # too, but then it has a tag, and its line has no " = ".
        elif not line.startswith("#") or (" = " not in line and any(map(_TAG.fullmatch, cells[1:]))):
            sentences[-1].append(
                (cells if len(cells) > 1 or line[0] != " " else [" ", *cells], f"{path}, line {number}")
            )
    rows = [row for sentence in sentences for row in sentence]
    if not rows:
        return
    if not all(column.isdecimal() and int(column) for column in columns):
        raise TercetError(f"The columns of {path} have no names. Give --columns as numbers, such as 1,2.")
    token, tag = [int(column) - 1 for column in columns] or _conll_columns([cells for cells, _ in rows])
    for cells, where in rows:
        if len(cells) <= max(token, tag):
            raise TercetError(f"{where}: expected a token in column {token + 1} and its tag in column {tag + 1}.")
    notify(f"{path}: the token is in column {token + 1}, and the tag in column {tag + 1}.")
    for sentence in sentences:
        yield [(cells[token], cells[tag], where) for cells, where in sentence]


def _conll_columns(rows: list[list[str]]) -> list[int]:
    """The token comes first, or after a running number. The tag is in the last column with the most tags in it."""
    width = max(2, len(rows[0]))
    token = int(width > 2 and all(cells[0].isdecimal() for cells in rows))
    tags = {
        column: sum(bool(_TAG.fullmatch(cells[column])) for cells in rows if column < len(cells))
        for column in range(width - 1, token, -1)
    }
    return [token, max(tags, key=tags.__getitem__)]
