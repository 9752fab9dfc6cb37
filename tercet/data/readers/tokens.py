"""Reads sentences that have a tagged token on each row, and joins the tokens into the text that a model is given."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice

from ...errors import TercetError
from ...tokenization.boundaries import has_han, space_between
from ...utils.iteration import peek
from ..cells import OUTSIDE, UNTYPED, could_be_a_name, follow_a_scheme, mentions, split_tag
from ..formats.base import Format
from ..formats.conll import CONLL, CONLLU, CONLLU_FIELDS, TokenRow, read_blocks
from ..sources.source import Source
from ..tables.columns import Column
from ..tables.fields import name_unused
from ..tables.roles import earlier_columns, remember_roles
from ..tables.table import Row, Table, unique_names

SAMPLE_SENTENCES = 1000  # a reader chooses its columns, and how it joins tokens, from this many sentences
_SAMPLE_ROWS = 20_000
_MAX_TITLE_ROWS = 4
_TOKEN_NAMES = ("token", "word", "char", "form", "text", "词", "字")
_TAG_NAMES = ("tag", "label", "ner", "pos", "upos", "标签", "标注", "词性")
_SENTENCE_NAMES = ("sentence", "sent", "句")
_CHARACTER_AND_POSITION = re.compile(r".\d\d?")
_WORD_AND_TAG = re.compile(r"\[?(.+)/([A-Za-z][\w$-]*|[^\w/]{1,2})(?:\]\w+)?")
_LINE_NUMBER_OF_PEOPLES_DAILY = re.compile(r"\d{8}-\d\d-\d{3}-\d{3}/m")
_PLAIN_WORD = re.compile(r"[^\s\d_:=(){}<>/\\]+")
_MIN_OUTSIDE_SHARE = 0.2
_SECOND_FILE = "If a second file holds the tags, give it as --train_target_file."
_EXPECTED = (
    "expected a token and its tag, such as O or B-PER, on each line. "
    f"If two columns hold those, name them with --columns. {_SECOND_FILE}"
)

Sentence = list[tuple[str, str, str]]  # for each token: the token, its tag, and the file and line for messages
Spans = list[tuple[int, int]]  # for each token: its start and end in the text


def join_tokens(tokens: Sequence[str], by_character: bool) -> tuple[str, Spans]:
    """Return the running text, and each token's span in it. With `by_character`, no spaces are added."""
    text = ""
    spans = []
    for token in tokens:
        if not by_character:
            text += space_between(text, token)
        spans.append((len(text), len(text) + len(token)))
        text += token
    return text, spans


def join_sentences(sentences: Iterable[Sentence]) -> Iterator[tuple[str, Spans, Sentence]]:
    """Add the text and the spans to each sentence that has tokens.

    The data counts as tagged by character if every token of the first sentences is one character.
    """
    sample, sentences = peek(filter(None, sentences), SAMPLE_SENTENCES)
    by_character = all(len(token) == 1 for sentence in sample for token, _, _ in sentence)
    for sentence in sentences:
        tokens = [token for token, _, _ in sentence]
        text, spans = join_tokens(tokens, by_character and max(map(len, tokens)) == 1)
        yield text, spans, sentence


def read_token_rows(source: Source, file_format: Format) -> Iterator[Sentence]:
    """Yield the sentences of a text file, or of a table with the same columns. `source.columns` is: token, tag."""
    sample, blocks = peek(read_blocks(source, file_format), SAMPLE_SENTENCES)
    rows = list(islice(chain.from_iterable(sample), _SAMPLE_ROWS))
    if not rows:
        return iter(())
    if not source.columns and _are_words_with_tags(rows):
        source.say("each line is a sentence of word/tag")
        return source.map_rows(_split_words_and_tags, chain.from_iterable(blocks))
    header = None
    if file_format is CONLLU:
        header = list(CONLLU_FIELDS)
    elif (index := _find_header(source, rows)) is not None:
        header, where = rows[index]
        source.say(f"{where.rpartition(', ')[2]} is the header{', below a title' if index else ''}")
        above = {where for _, where in rows[: index + 1]}
        rows = rows[index + 1 :]
        for block in sample[: index + 1]:
            block[:] = [row for row in block if row[1] not in above]
    if not rows:
        return iter(())
    table = _as_table(source, header, rows)
    token, tag = _choose_columns(table, file_format)
    has_blank_lines = len(list(filter(None, sample))) > 1
    ids = _sentence_ids(table, token, tag, has_blank_lines)
    is_declared = source.columns or file_format in (CONLL, CONLLU) or earlier_columns(source, ["token"])
    is_named = header and _names_token_and_tag([token.name, tag.name])
    has_equal_rows = sum(len(cells) == len(table.columns) for cells, _ in rows) >= 0.9 * len(rows)
    if not (is_declared or is_named or _look_tagged(token, tag, has_equal_rows and bool(ids or has_blank_lines))):
        raise TercetError(f"{table.sample[0].where}: {_EXPECTED}")
    source.say(f"the token is in column {token.number}, and the tag in column {tag.number}")
    remember_roles(table, {token.name: "token", tag.name: "tags"})
    if header:
        name_unused(source, [one.name for one in table.columns if one.values and one not in (token, tag, *ids)])
    if ids:
        source.say(f"column {' and '.join(str(column.number) for column in ids)} tells the sentences apart")
        blocks = _split_at_ids(chain.from_iterable(blocks), ids)
    has_positions = all(map(_CHARACTER_AND_POSITION.fullmatch, token.values)) and has_han("".join(token.values))
    if has_positions:
        source.say("each token is a character and its position in the word, so the position is removed")

    def to_sentence(block: list[TokenRow]) -> Sentence:
        for cells, where in block:
            if len(cells) < max(token.number, tag.number):
                raise TercetError(
                    f"{where}: expected a token in column {token.number} and its tag in column {tag.number}."
                )
        length = 1 if has_positions else None
        return [(cells[token.number - 1][:length], cells[tag.number - 1], where) for cells, where in block]

    return source.map_rows(to_sentence, blocks)


def has_tag_column(source: Source, file_format: Format) -> bool:
    """Return whether the first rows end in a tag such as O or B-PER."""
    rows = list(islice(chain.from_iterable(read_blocks(source, file_format)), 100))
    return sum(len(cells) > 1 and bool(split_tag(cells[-1])) for cells, _ in rows) > 0.9 * max(1, len(rows) - 1)


def _find_header(source: Source, rows: Sequence[TokenRow]) -> int | None:
    """Return the index of the header. The rows above it, each with one cell or without a tag, are a title."""
    for index, (cells, _) in enumerate(rows[:_MAX_TITLE_ROWS] if source.header is not False else ()):
        if any(map(split_tag, cells[1:])):
            break
        if index and _names_token_and_tag(cells):
            return index
    return 0 if _has_header(source, rows) else None


def _has_header(source: Source, rows: Sequence[TokenRow]) -> bool:
    first, _ = rows[0]
    if source.header is not None:
        return source.header
    if any(not name.isdecimal() for name in source.columns):
        return True
    if any(split_tag(cell) for cell in first[1:]) or not all(map(could_be_a_name, first)):
        return False
    if _names_token_and_tag(first):
        return True
    below = [cells[-1] for cells, _ in rows[1:] if len(cells) == len(first)]
    return len(first) > 1 and len(below) >= 10 and all(map(split_tag, below))


def _names_token_and_tag(cells: Sequence[str]) -> bool:
    return bool(len(cells) > 1 and _find_named(cells, _TOKEN_NAMES) and _find_named(cells, _TAG_NAMES))


def _find_named(names: Iterable[str], usual: Sequence[str]) -> list[str]:
    return [name for name in names if any(mentions(name, word) for word in usual) and not mentions(name, "id")]


def _as_table(source: Source, header: list[str] | None, rows: Sequence[TokenRow]) -> Table:
    width = max(
        2, len(header or rows[0][0]), *(int(name) for name in source.columns if name.isdecimal() and len(name) < 4)
    )
    names = unique_names([*(header or ()), *map(str, range(len(header or ()) + 1, width + 1))])
    sample = [Row(where, dict(zip(names, cells, strict=False))) for cells, where in rows]
    columns = [Column(name, index + 1, [row.cells.get(name) for row in sample]) for index, name in enumerate(names)]
    return Table(source, header, columns, sample, iter(()))


def _choose_columns(table: Table, file_format: Format) -> Sequence[Column]:
    """Return the token's column and the tag's.

    The first column with words holds the token. The column with the most tags such as B-PER holds the tag. In a tie,
    the last of those columns does.
    """
    earlier = {column["role"]: column["name"] for column in earlier_columns(table.source, ["token"])}
    given = table.source.columns
    if len(given) not in (0, 2):
        raise table.refusal(f"--columns must name the tokens and the tags, not {','.join(given)}")
    names = [column.name for column in table.columns]
    if not given and earlier and table.header and {earlier["token"], earlier["tags"]} <= set(names):
        given = [earlier["token"], earlier["tags"]]
    if given:
        return list(map(table.column, table.resolve(given)))
    named = _find_named(names, _TOKEN_NAMES) if table.header else []
    words = [column for column in table.columns[:-1] if not _are_ids(column)]
    token = table.column(named[0]) if named else (words or table.columns)[0]
    beside = table.columns if named else table.columns[token.number :]
    others = [column for column in beside if column is not token and not _are_ids(column)] or table.columns[-1:]
    tag = max(reversed(others), key=_count_tags)
    if len(others) == 1 or _count_tags(tag) >= len(table.sample) / 2:
        return token, tag
    if earlier.get("token") == token.name and earlier["tags"] in names:
        return token, table.column(earlier["tags"])
    if file_format is CONLLU:
        return token, table.column("upos")
    if not table.header and len(others) > len(CONLLU_FIELDS):  # these are the words of a sentence, and not columns
        raise TercetError(f"{table.sample[0].where}: {_EXPECTED}")
    choices = [one for one in reversed(others) if _look_tagged(token, one, has_sentences=True)]
    lines = table.suggest([token.name, column.name] for column in choices)
    if not lines:
        raise table.refusal("expected a column of tokens, and one of tags such as O or B-PER", _SECOND_FILE)
    advice = f"{_SECOND_FILE} Otherwise name the token and the tag, such as: {lines[0]}"
    raise table.refusal("which of the columns is the tag? None has tags such as B-PER", advice)


def _look_tagged(token: Column, tag: Column, has_sentences: bool) -> bool:
    """Return whether two columns show that they hold running text and its tags.

    Tags such as B-PER show that by themselves. Any other tags must stand beside words that form sentences.
    """
    parts = set(filter(None, map(split_tag, tag.values))) if follow_a_scheme(tag.values) else set()
    if any(position in "BIS" and entity_type != UNTYPED for position, entity_type in parts):
        return True
    words = [value for value in token.values if _PLAIN_WORD.fullmatch(value) and any(map(str.isalpha, value))]
    has_outside = tag.values.count(OUTSIDE) >= _MIN_OUTSIDE_SHARE * len(tag.values)
    has_full_stops = not {".", "。"}.isdisjoint(token.values)
    is_running_text = has_sentences or has_full_stops or has_outside or ("B", UNTYPED) in parts
    return is_running_text and len(words) >= len(token.values) / 2


def _count_tags(column: Column) -> int:
    return sum(1 for value in column.values if split_tag(value))


def _are_ids(column: Column) -> bool:
    """Return whether the column is empty or counts tokens or sentences."""
    shapes = {re.sub(r"\d+", "0", value) for value in column.values}
    return len(shapes) <= 1 and all("0" in shape for shape in shapes)


def _sentence_ids(table: Table, token: Column, tag: Column, has_blank_lines: bool) -> list[Column]:
    """Return the columns whose value changes where a sentence begins. The rows after the first may leave it empty."""
    headed = table.columns if table.header else []
    named = [column for column in headed if any(mentions(column.name, word) for word in _SENTENCE_NAMES)]
    leading = [] if has_blank_lines else [column for column in table.columns[: token.number - 1] if _are_ids(column)]
    return [
        column
        for column in named or leading
        if column not in (token, tag) and 0 < len(list(groupby(column.values))) < 0.7 * len(table.sample)
    ]


def _split_at_ids(rows: Iterable[TokenRow], ids: Sequence[Column]) -> Iterator[list[TokenRow]]:
    sentence: list[TokenRow] = []
    current = [""] * len(ids)
    for row in rows:
        cells = ["".join(row[0][column.number - 1 : column.number]) for column in ids]
        following = [cell or before for cell, before in zip(cells, current, strict=True)]
        if following != current and sentence:
            yield sentence
            sentence = []
        current = following
        sentence.append(row)
    yield sentence


def _are_words_with_tags(rows: Sequence[TokenRow]) -> bool:
    cells = [cell for cells, _ in rows for cell in cells]
    has_sentences = len(cells) > len(rows)  # a list of paths has one cell on each line
    return has_sentences and sum(1 for cell in cells if _WORD_AND_TAG.fullmatch(cell)) > 0.9 * len(cells)


def _split_words_and_tags(row: TokenRow) -> Sentence:
    cells, where = row
    sentence = []
    for cell in cells[1:] if _LINE_NUMBER_OF_PEOPLES_DAILY.fullmatch(cells[0]) else cells:
        if not (match := _WORD_AND_TAG.fullmatch(cell)):
            raise TercetError(f"{where}: expected word/tag, not {cell[:40]!r}.")
        sentence.append((match[1], match[2], where))
    return sentence
