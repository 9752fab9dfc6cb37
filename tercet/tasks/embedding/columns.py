"""Finds the columns of an embedding model's data. What they hold decides which kind of data it is."""

import re
from typing import NamedTuple

from ...data.formats.cells import as_number, mentions, plain_name
from ...data.formats.columns import LABEL_COLUMNS, LABELLED_TEXT_HEADER, find_text_columns
from ...data.formats.profiles import Column, Kind
from ...data.formats.table import Table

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
        if texts and (_is_named_target(last) or not _holds_text(last)):
            found = EmbeddingColumns(texts, last)
    else:
        texts = _text_columns(table)
        found = EmbeddingColumns(texts, _target_column(table, texts) if len(texts) <= 2 else None)
    if found.target and len(found.texts) > 2:
        raise table.refusal(f"a score belongs to two texts, not to {len(found.texts)}", _ADVICE)
    if found.target and len(found.texts) == 2 and not _holds_scores(found.target):
        raise table.refusal(f"column {found.target.name} does not say how similar the two texts are", _ADVICE)
    return found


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
        raise table.refusal("expected a column of texts", _ADVICE)
    others = [column for column in texts if column not in negatives]
    if len(others) > (3 if _is_unnamed(texts[0]) else 2):
        raise table.refusal("which of the texts belong together?", _ADVICE)
    return [*others, *negatives]


def _target_column(table: Table, texts: list[Column]) -> Column | None:
    """Return the column of labels or scores, or None if the table has none."""
    others = [column for column in table.columns if column not in texts and column.values]
    if len(texts) == 1:
        fitting = [column for column in others if column.kind in (Kind.CATEGORY, Kind.NUMBER) and column.repeats]
        named = [column for column in others if _is_named_target(column)]
    else:
        fitting = [column for column in others if column.kind is not Kind.ID and _holds_scores(column)]
        fitting = fitting or [column for column in others if column.kind is Kind.CATEGORY and _is_unnamed(column)]
        named = [column for column in others if _is_named_target(column)]
        named = [column for column in named if column in fitting] or named
    candidates = named or fitting
    # A number with a name of its own, such as `votes` or `year`, may have nothing to do with the meaning.
    is_doubtful = not named and any(column.kind is Kind.NUMBER and not _is_unnamed(column) for column in fitting)
    if len(candidates) > 1 or is_doubtful:
        target = "label" if len(texts) == 1 else "score"
        raise table.refusal(f"is column {' or '.join(column.name for column in candidates)} the {target}?", _ADVICE)
    return candidates[0] if candidates else None


def _is_unnamed(column: Column) -> bool:
    return column.name == str(column.number)


def _is_named_target(column: Column) -> bool:
    """Return whether the name is that of a label or a score. A `target` of sentences is a text, as in translation."""
    return not column.has_sentences and any(mentions(column.name, name) for name in _TARGET_NAMES)


def _holds_text(column: Column) -> bool:
    return column.kind in (Kind.TEXT, Kind.LIST) and not _holds_scores(column)


def _holds_scores(column: Column) -> bool:
    return sum(as_score(value) is not None for value in column.values) > 0.8 * len(column.values)
