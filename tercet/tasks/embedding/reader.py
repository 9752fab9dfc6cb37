"""Reads scored pairs, matching pairs, triplets, labelled texts or plain text. The columns show which it is."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from ...data.cells import MISSING_VALUES, as_number, count_words, mentions, plain_name
from ...data.readers.running_text import read_paragraphs
from ...data.sources.source import Source
from ...data.tables.columns import Column, Kind
from ...data.tables.fields import names_splits, rows_to_learn
from ...data.tables.late_values import with_late_values
from ...data.tables.roles import (
    LABEL_COLUMNS,
    LABELLED_TEXT_HEADER,
    SCORE_NAMES,
    announce_roles,
    earlier_columns,
    find_text_columns,
    names_of_numbered_labels,
)
from ...data.tables.table import Row, Table, has_columns, is_delimited, open_table
from ...errors import TercetError

_ANCHOR_NAMES = ("anchor", "query", "question", "问题")
_POSITIVE_NAMES = ("positive", "pos", "positives", "answer", "passage", "document", "答案")
_NEGATIVE_NAME = re.compile(r"(hard_)?neg(ative)?s?_?\d*")
_TARGET_NAMES = (*LABEL_COLUMNS, "similarity", "relatedness", "duplicate", "quality", "intent", "相似度", "分数")
HEADER_NAMES = (*LABELLED_TEXT_HEADER, *_ANCHOR_NAMES, *_POSITIVE_NAMES, "negative", *_TARGET_NAMES)
_WORD_SCORES = {
    **dict.fromkeys(("true", "yes", "entailment", "duplicate", "equivalent", "是", "相似"), 1.0),
    "neutral": 0.5,
    **dict.fromkeys(("false", "no", "contradiction", "not_entailment", "not_duplicate", "not_equivalent"), 0.0),
    **dict.fromkeys(("否", "不相似"), 0.0),
}
_ADVICE = (
    "Name the columns with --columns, as one of: TEXT,TEXT,SCORE  TEXT,MATCH  TEXT,MATCH,NEGATIVE  TEXT,LABEL  TEXT"
)
_GRADE_NAMES = (*SCORE_NAMES, "relatedness", "relevance", "相似度")
_SHOWN_PATHS = 30
_SMALL_GROUP = 5  # with fewer texts to a label, a random validation split would hold hardly any two that match


class EmbeddingColumns(NamedTuple):
    texts: list[Column]  # one text, a pair, or a pair and its hard negatives
    target: Column | None  # the label of one text, or the score of a pair

    def roles(self) -> dict[str, str]:
        """Return the role of each column, by the column's name."""
        text_roles = ["text", "text_pair", *["negative"] * len(self.texts)]
        roles = {column.name: role for column, role in zip(self.texts, text_roles, strict=False)}
        if self.target:
            roles[self.target.name] = "label" if len(self.texts) == 1 else "score"
        return roles


def as_score(cell: object) -> float | None:
    """Return the score that a cell gives to a pair, as a number or as a word such as `yes`. Otherwise return None."""
    word = str(cell).strip().lower()
    return _WORD_SCORES.get(word.replace(" ", "_"), as_number(word.replace(",", ".")))


def find_columns(table: Table) -> EmbeddingColumns:
    """Choose the columns by --columns, or else by their names and content. A doubt is an error."""
    if table.source.columns:
        *texts, last = map(table.column, table.resolve(table.source.columns))
        found = EmbeddingColumns([*texts, last], None)
        if texts and (_is_named_target(last) or not (_holds_text(last) or _holds_matches(last))):
            found = EmbeddingColumns(texts, last)
    else:
        texts = _text_columns(table)
        found = EmbeddingColumns(texts, _target_column(table, texts) if len(texts) <= 2 else None)
    if found.target and len(found.texts) > 2:
        raise table.refusal(f"a score belongs to two texts, not to {len(found.texts)}", _ADVICE)
    if found.target and len(found.texts) == 2 and not _holds_scores(found.target):
        raise table.refusal(f"column {found.target.name} does not say how similar the two texts are", _ADVICE)
    if len(found.texts) == 2 and not names_of_numbered_labels(table.source) and _may_be_classes(table, found):
        raise _ask_for_names(table, found)
    return found


def _may_be_classes(table: Table, found: EmbeddingColumns) -> bool:
    """Return whether a pair's number may name a class. In inference data, 0 is entailment and 2 contradiction."""
    if not found.target or any(mentions(found.target.name, name) for name in _GRADE_NAMES):
        return False
    if any(column["name"] == found.target.name for column in earlier_columns(table.source, ["score"])):
        return False
    numbers = {as_number(value) for value in found.target.values if value.lower() not in MISSING_VALUES}
    if numbers <= {-1, 0, 1}:
        return bool(numbers) and found.texts[0].name == "premise"
    is_called_a_class = any(mentions(found.target.name, name) for name in ("class", "category", "类别"))
    return numbers <= set(range(-1, 10 if is_called_a_class else 3)) or numbers == {1, 2, 3}


def _ask_for_names(table: Table, found: EmbeddingColumns) -> TercetError:
    assert found.target
    numbers = [int(number) for value in set(found.target.values) if (number := as_number(value)) is not None]
    classes = ["entailment", "neutral", "contradiction"] if max(numbers) > 1 else ["entailment", "not_entailment"]
    unused = ["neutral"] * (max(numbers) + 1 - len(classes))
    return table.refusal(
        f"are the numbers in column {found.target.name} classes, or scores of similarity?",
        "Say what each number means, in order from 0.\n"
        f"  For classes, in the order that your data has them: --label_names {','.join(unused + classes)}\n"
        f"  If a higher number means more similar: --label_names {','.join(map(str, range(max(numbers) + 1)))}",
    )


def _ask(table: Table, problem: str, choices: Sequence[Sequence[Column]]) -> TercetError:
    lines = table.suggest([column.name for column in columns] for columns in choices)
    if paths := table.inner_paths()[:_SHOWN_PATHS]:
        lines.append(f"These values inside the columns can be named too: {', '.join(paths)}")
    return table.refusal(problem, "\n  ".join([_ADVICE, *lines]))


def _text_columns(table: Table) -> list[Column]:
    by_name = {plain_name(column.name): column for column in table.columns}
    negatives = [column for name, column in by_name.items() if _NEGATIVE_NAME.fullmatch(name)]
    named = find_text_columns(by_name)
    anchors = [name for name in _ANCHOR_NAMES if name in by_name]
    positives = [name for name in _POSITIVE_NAMES if name in by_name]
    pair = [anchors[0], positives[0]] if anchors and positives else named
    if len(pair) == 2:
        return [*(by_name[name] for name in pair), *negatives]

    texts = [column for column in table.columns if column.kind is Kind.TEXT and not _is_named_target(column)]
    texts = [column for column in texts if not column.is_formula] or texts or [by_name[name] for name in named]
    if not texts:
        raise _ask(table, "expected a column of texts", [])
    if len(texts) == 1:  # many questions may have the same standard question or answer
        texts = [column for column in table.columns if column in texts or _holds_matches(column)]
        texts.sort(key=_holds_matches)
    others = [column for column in texts if column not in negatives]
    if len(others) > (3 if _is_unnamed(texts[0]) else 2):
        raise _ask(table, "which of the texts belong together?", list(combinations(others[:4], 2)))
    return [*others, *negatives]


def _target_column(table: Table, texts: list[Column]) -> Column | None:
    """Return the column of labels or scores, or None if the table has none."""
    others = [column for column in table.columns if column not in texts and column.values and not names_splits(column)]
    if len(texts) == 1:
        fitting = [one for one in others if one.kind is Kind.CATEGORY or (one.kind is Kind.NUMBER and one.repeats)]
        named = [column for column in others if _is_named_target(column)]
    else:
        fitting = [column for column in others if column.kind is not Kind.ID and _holds_scores(column)]
        fitting = fitting or [column for column in others if column.kind is Kind.CATEGORY and _is_unnamed(column)]
        named = [column for column in others if _is_named_target(column)]
        named = [column for column in named if column in fitting] or named
    if len(texts) == 1 and all(any(mentions(column.name, name) for name in SCORE_NAMES) for column in named):
        named = named and list({column.name: column for column in named + fitting}.values())  # a rating has rivals
    candidates = named or fitting
    # A number with a name of its own, such as `votes` or `year`, may have nothing to do with the meaning.
    is_doubtful = not named and any(column.kind is Kind.NUMBER and not _is_unnamed(column) for column in fitting)
    if len(candidates) > 1 or is_doubtful:
        target = "label" if len(texts) == 1 else "score"
        problem = f"is column {' or '.join(column.name for column in candidates)} the {target}?"
        raise _ask(table, problem, [*([*texts, column] for column in candidates[:3]), texts])
    return candidates[0] if candidates else None


def _is_unnamed(column: Column) -> bool:
    return column.name == str(column.number)


def _is_named_target(column: Column) -> bool:
    """Return whether the name is that of a label or a score. A `target` of sentences is a text, as in translation."""
    return not column.has_sentences and any(mentions(column.name, name) for name in _TARGET_NAMES)


def _holds_text(column: Column) -> bool:
    return column.kind in (Kind.TEXT, Kind.LIST) and not _holds_scores(column)


def _holds_matches(column: Column) -> bool:
    """Return whether a column's values repeat as labels do, but its name and their length show questions or answers."""
    is_named = column.name.endswith((*_ANCHOR_NAMES, *_POSITIVE_NAMES, "问法", "回答")) and not _is_named_target(column)
    return is_named and column.kind is Kind.CATEGORY and fmean(map(count_words, column.values)) >= 2.5


def _holds_scores(column: Column) -> bool:
    return sum(as_score(value) is not None for value in column.values) > 0.8 * len(column.values)


class Example(NamedTuple):
    texts: tuple[str, ...]  # one text, a pair, or a pair and its hard negatives
    score: float | None  # of a pair; a higher one means more similar
    label: str | None  # of one text
    group: str | None  # examples of one group are held out together
    where: str  # the file and line, for messages

    @property
    def kind(self) -> str:
        """Name the kind of data that the example belongs to."""
        if len(self.texts) == 1:
            return "plain texts" if self.label is None else "labelled texts"
        if len(self.texts) == 2:
            return "matching pairs" if self.score is None else "scored pairs"
        return "triplets" if len(self.texts) == 3 else f"pairs with {len(self.texts) - 2} negatives"


def read_examples(source: Source) -> Iterator[Example]:
    """Yield the examples of a table, or each line of a plain file."""
    if not (source.columns or has_columns(source) or is_delimited(source)):
        yield from (Example((line.text,), None, None, None, str(source)) for line in read_paragraphs(source))
        return
    table = open_table(source, HEADER_NAMES)
    if not table.columns:
        return
    table = with_late_values(table, (*LABEL_COLUMNS[:2], *_POSITIVE_NAMES))
    columns = find_columns(table)
    announce_roles(table, columns.roles())
    names = names_of_numbered_labels(source)
    if len(columns.texts) == 2 and (unknown := [name for name in names if as_score(name) is None]):
        raise TercetError(f"--label_names must be numbers or words such as entailment, yes or no, not {unknown[0]!r}.")
    rows = rows_to_learn(table, columns.roles())
    labels = columns.target if len(columns.texts) == 1 else None
    has_small_groups = labels is not None and len(labels.values) < _SMALL_GROUP * labels.distinct
    for examples in source.map_rows(lambda row: _examples_of(row, columns, len(table.columns), names), rows):
        if not examples:
            source.counts.skipped["rows without a text, a score or a label"] += 1
        for example in examples:
            yield example._replace(group=example.label) if has_small_groups else example


def _examples_of(row: Row, columns: EmbeddingColumns, width: int, names: Sequence[str]) -> list[Example]:
    """Return a row's example, or none if it lacks something. A cell with a list gives an example for each text."""
    if len(row.cells) > width:  # without a header, a TAB in a text would shift the columns
        raise TercetError(f"{row.where}: {len(row.cells)} columns, but the first rows have {width}.")
    texts = [_texts_in(row, column.name) for column in columns.texts]
    if not all(texts[:2]):
        return []
    score = label = None
    if columns.target:
        value = row.get(columns.target.name)
        cell = "" if value is None else str(value).strip()
        if not cell or row.has_error(columns.target.name) or (len(texts) == 2 and cell.lower() in MISSING_VALUES):
            return []
        if names and (number := as_number(cell)) is not None:
            if number == -1:  # the Hub's datasets give this to a row without a label
                return []
            if number not in range(len(names)):
                raise TercetError(f"{row.where}: {cell} has no name. --label_names names 0 to {len(names) - 1}.")
            cell = names[int(number)]
        if len(texts) == 1:
            label = cell
        elif (score := as_score(cell)) is None:
            raise TercetError(f"{row.where}: the score {cell!r:.40} is not a number.")
    texts = [own or texts[1] for own in texts]  # the positive fills in for a missing negative, and the loss ignores it
    return [
        Example(tuple(own[index % len(own)] for own in texts), score, label, None, row.where)
        for index in range(max(map(len, texts)))
    ]


def _texts_in(row: Row, column: str) -> list[str]:
    cell = row.cells.get(column)
    is_list = isinstance(cell, list | tuple) and all(isinstance(item, str) for item in cell)
    texts = cell if is_list else [] if cell is None else [row.text(column)]
    return [text.strip() for text in texts or () if text.strip()]
