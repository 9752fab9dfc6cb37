"""Gives each role of a task, such as the text and the label, to the column that fits it. A tie is refused.

A column that had a role in the model's training data, or in the first file of a run, keeps that role. Otherwise the
column's name and content decide.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import Any

from ...errors import TercetError
from ..cells import mentions, plain_name
from ..sources.source import ColumnRole, Source
from .columns import Column, Kind
from .table import Table, holds_objects, numbered_names, with_named_columns

LABEL_COLUMNS = ("label", "labels", "class", "category", "sentiment", "score", "target", "标签", "类别")
SCORE_NAMES = ("score", "rating", "star", "similarity", "value", "评分", "分数", "得分", "星级")
LABEL_HINTS = (*SCORE_NAMES, "intent", "topic", "emotion", "polarity", "tag", "情感", "分类", "意图", "主题")
TOKEN_COLUMNS = ("tokens", "words", "chars", "text", "sentence")
TAG_COLUMNS = ("ner_tags", "tags", "labels", "ner", "label")
TEXT_COLUMNS = ("text", "text_a", "sentence", "content", "review", "文本", "内容")
TEXT_HINTS = ("comment", "tweet", "message", "body", "评论", "评价", "正文", "句子")
_TEXT_PAIR_COLUMNS = (
    ("text", "text_pair"),
    ("text_a", "text_b"),
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("text1", "text2"),
)
LABELLED_TEXT_HEADER = ("id", *LABEL_COLUMNS, *TEXT_COLUMNS, *(name for pair in _TEXT_PAIR_COLUMNS for name in pair))


# How well a column fits a role. An assignment scores the sum for its roles.
NO_FIT, POOR_FIT, GOOD_FIT = 0, 2, 4  # by content
_FORMULA = 3  # for texts that all begin with the same words
_SAME_SCRIPT = 0.25  # added for the script that the role had in an earlier table
_HINTED = 2  # added for a name that mentions a usual one
_NAMED_ONLY = 5  # a usual name, above cells of another kind
_NAMED = 12  # a usual name, above cells that fit
_REMEMBERED = 40  # the column had this role in an earlier table
_MAX_PATHS = 30

Assignment = dict[str, Column]  # by the name of the role
Preference = Callable[[Mapping[str, Column]], Any]


@dataclass(frozen=True)
class Role:
    """Says what a task needs from one column. By default, the task needs a text."""

    name: str
    names: Collection[str] = ()  # usual names of such a column, in lower case and with _ for a space
    kinds: Collection[Kind] = (Kind.TEXT,)
    fallback: Collection[Kind] = (Kind.CATEGORY, Kind.LANGUAGE, Kind.LIST)  # taken if no column is of `kinds`
    hints: Collection[str] = ()  # a column fits better if its name contains one of these words, or one of `names`
    optional: bool = False
    ranked: bool = False  # whether, of two columns with usual names, the one that comes first in `names` wins

    def fit(self, column: Column) -> float:
        """Rate the column's content. A subclass may look closer than at the kind."""
        if column.kind in self.kinds:
            return _FORMULA if column.kind is Kind.TEXT and column.is_formula else GOOD_FIT
        return POOR_FIT if column.kind in self.fallback else NO_FIT

    def is_named(self, column: Column) -> bool:
        return plain_name(column.name) in (self.name, *self.names)

    def is_hinted(self, column: Column) -> bool:
        return any(mentions(column.name, word) for word in (*self.names, *self.hints))

    def score(self, column: Column) -> float:
        """Rate the column's content and name. The role's own name counts for more than the other usual names."""
        fit = self.fit(column)
        if self.is_named(column):
            rank = [self.name, *self.names].index(plain_name(column.name))
            bonus = 0.5 / (1 + rank) if self.ranked or rank == 0 else 0
            return (_NAMED if fit > POOR_FIT else _NAMED_ONLY) + bonus
        return fit + _HINTED * (fit / GOOD_FIT) if self.is_hinted(column) else fit


def find_text_columns(names: Collection[str]) -> list[str]:
    """Return the columns whose names say that they hold the two texts, or else the one text. The list may be empty."""
    for first, second in _TEXT_PAIR_COLUMNS:
        if first in names and second in names:
            return [first, second]
    return [name for name in TEXT_COLUMNS if name in names][:1]


def text_roles(table: Table, pair: bool | None = None) -> list[Role]:
    """Return the roles `text` and `text_pair`. With `pair` None the second is optional, and with False it is absent.

    Some names stand for a text only beside their partner, such as `question` beside `sentence`.
    """
    text = Role("text", TEXT_COLUMNS, hints=TEXT_HINTS, ranked=True)
    text_pair = Role("text_pair", hints=(*TEXT_COLUMNS, *TEXT_HINTS), optional=not pair)
    named = find_text_columns([plain_name(column.name) for column in table.columns])
    if len(named) == 2 and pair is not False:
        return [replace(text, names=named[:1]), replace(text_pair, names=named[1:])]
    return [text] if pair is False else [text, text_pair]


def usual_names(roles: Sequence[Role]) -> list[str]:
    """Return the names by which `open_table` can recognize a header."""
    return ["id", *(name for role in roles for name in (role.name, *role.names))]


def assign_roles(
    table: Table, roles: Sequence[Role], prefer: Preference | None = None, advice: str = ""
) -> dict[str, str]:
    """Return the name of each role's column, and tell the user. An optional role without a column is left out.

    `--columns` names the columns in the order of `roles`. Without it, the columns that the model or an earlier file
    had come first, then usual names, then content. If the same columns fit in several ways, the way for which `prefer`
    is greatest wins, and then the order of the file. Any other tie is an error that shows the columns, and
    ends with `advice`.
    """
    if not table.columns:
        return {}
    chosen = choose_roles(table, roles, prefer, advice)
    announce_roles(table, {name: role for role, name in chosen.items()})
    return chosen


def choose_roles(
    table: Table, roles: Sequence[Role], prefer: Preference | None = None, advice: str = ""
) -> dict[str, str]:
    """Choose as `assign_roles` does, but say nothing and remember nothing."""
    if table.source.columns:
        return _given_columns(table, roles, table.source.columns)
    if len(best := _best_assignments(table, roles, prefer)) != 1:
        raise TercetError(f"{_refusal(table, roles, best)}\n{advice}".rstrip())
    return {role: column.name for role, column in best[0].items()}


def find_roles(table: Table, roles: Sequence[Role], prefer: Preference | None = None) -> dict[str, str] | None:
    """Return the one assignment that fits, or None. This ignores `--columns`, says nothing and remembers nothing."""
    best = _best_assignments(table, roles, prefer)
    return {role: column.name for role, column in best[0].items()} if len(best) == 1 else None


def announce_roles(table: Table, role_by_column: Mapping[str, str]) -> None:
    """Tell the user which columns are read, and remember them."""
    parts = [
        f"column {name or table.column(name).number} is the {_spoken(role)}" for name, role in role_by_column.items()
    ]
    table.source.say(", ".join(parts))
    remember_roles(table, role_by_column)


def remember_roles(table: Table, role_by_column: Mapping[str, str]) -> None:
    """Keep the columns of a run's first table, for its later files and for the model."""
    if not table.source.notices.columns:
        for column in table.columns:
            described = ColumnRole(name=column.name, kind=column.kind.value, role=role_by_column.get(column.name))
            if column.script:
                described["script"] = column.script
            if table.source.label_names and described["role"] in ("label", "tags", "score"):
                described["label_names"] = list(table.source.label_names)
            table.source.notices.columns.append(described)


def earlier_columns(source: Source, roles: Collection[str]) -> Sequence[ColumnRole]:
    """Return the model's columns, or else the columns of the run's first table. One must have had one of `roles`."""
    for columns in (source.model_columns, source.notices.columns):
        if any(column["role"] in roles for column in columns):
            return columns
    return ()


def names_of_numbered_labels(source: Source) -> Sequence[str]:
    """Return --label_names, or else the names that the model was trained with."""
    remembered = (column["label_names"] for column in source.model_columns if "label_names" in column)
    return source.label_names or next(remembered, ())


def for_model(columns: Sequence[ColumnRole]) -> list[ColumnRole]:
    """Return the columns as a model's config keeps them. A config is published, so unread columns lose their names."""
    return [
        column if column["role"] or column["name"].isdecimal() else ColumnRole(name="", kind=column["kind"], role=None)
        for column in columns
    ]


def _match_columns(
    columns: Sequence[Column], earlier: Sequence[ColumnRole], roles: Collection[str]
) -> dict[str, str | None]:
    """Return the earlier role of each column that is found again. An earlier column that was not read has None.

    Columns are matched by name. If either table has no header, they are matched by position, provided that all of them
    hold what they held before. The new table may lack the columns whose role is not among `roles`, such as the label.
    """
    names = [column.name for column in columns]
    if names != numbered_names(len(names)) and [column["name"] for column in earlier] != numbered_names(len(earlier)):
        return {column["name"]: column["role"] for column in earlier if column["name"] in names}
    for layout in (earlier, [column for column in earlier if column["role"] in (None, *roles)]):
        if len(layout) == len(columns) and all(map(_holds_the_same, columns, layout)):
            return {name: column["role"] for name, column in zip(names, layout, strict=True)}
    return {}


def _holds_the_same(column: Column, earlier: ColumnRole) -> bool:
    """Compare loosely, since a few rows cannot tell a category from a short text, or an id from a number."""
    if column.kind is Kind.EMPTY or earlier["kind"] == Kind.EMPTY:
        return earlier["role"] in (None, "label")
    if earlier["kind"] == Kind.TEXT:
        return column.kind is Kind.TEXT and column.script == earlier.get("script", column.script)
    if earlier["kind"] in (Kind.ID, Kind.NUMBER):
        return column.kind == earlier["kind"] or (len(column.values) < 10 and not column.has_sentences)
    return column.kind == earlier["kind"] or (column.kind is Kind.TEXT and not column.has_sentences)


def _given_columns(table: Table, roles: Sequence[Role], given: Sequence[str]) -> dict[str, str]:
    """Give the columns to the required roles and, as far as there are more, to the first optional ones."""
    optional = [role for role in roles if role.optional]
    spare = len(given) - (len(roles) - len(optional))
    if not 0 <= spare <= len(optional):
        raise table.refusal(f"--columns must name {_order(roles)}, not {','.join(given)}")
    names = [role.name for role in roles if role not in optional[spare:]]
    return dict(zip(names, table.resolve(given), strict=True))


def _best_assignments(table: Table, roles: Sequence[Role], prefer: Preference | None) -> list[Assignment]:
    """Return the assignments with the highest score, one for each set of columns."""
    earlier = earlier_columns(table.source, [role.name for role in roles])
    known = _match_columns(table.columns, earlier, [role.name for role in roles])
    scripts = {column["role"]: column.get("script") for column in earlier}
    if known and all(role.name in known.values() for role in roles if role.name in scripts):
        roles = [role for role in roles if role.name in scripts or not role.optional]

    def score(role: Role, column: Column) -> float:
        if column.name in known and role.name in scripts:
            return _REMEMBERED if known[column.name] == role.name else NO_FIT
        own = role.score(column)
        return own + _SAME_SCRIPT if own and column.script and column.script == scripts.get(role.name) else own

    scores = {role.name: {column.name: score(role, column) for column in table.columns} for role in roles}
    rated = list(_rated_assignments(table, roles, scores))
    highest = max((total for total, _ in rated), default=0)
    by_columns: dict[frozenset[str], list[Assignment]] = {}
    for total, assignment in rated:
        if total == highest:
            by_columns.setdefault(frozenset(column.name for column in assignment.values()), []).append(assignment)

    def rank(assignment: Assignment) -> Any:
        return prefer(assignment) if prefer else 0, [-column.number for column in assignment.values()]

    return sorted((max(ways, key=rank) for ways in by_columns.values()), key=rank, reverse=True)


def _rated_assignments(
    table: Table, roles: Sequence[Role], scores: Mapping[str, Mapping[str, float]]
) -> Iterator[tuple[float, Assignment]]:
    """Yield each way to give the roles different columns, with its score. Only each role's best columns are tried."""
    choices: list[list[Column | None]] = []
    for role in roles:
        own = scores[role.name]
        fitting = sorted((column for column in table.columns if own[column.name]), key=lambda one: -own[one.name])
        choices.append([*fitting[: len(roles) + 2], *([None] if role.optional else [])])
    for columns in product(*choices):
        filled = [(role, column) for role, column in zip(roles, columns, strict=True) if column]
        if len({column.name for _, column in filled}) < len(filled):
            continue
        total = 0.0
        for role, column in filled:
            score = scores[role.name][column.name]
            total += _optional_score(role, column, score, filled) if role.optional else score
        yield total, {role.name: column for role, column in filled}


def _optional_score(role: Role, column: Column, score: float, filled: Sequence[tuple[Role, Column]]) -> float:
    """Rate a column in an optional role. Below zero it is better left unread, and zero makes a tie.

    Beside a text with a usual name, a second text needs such a name too. Otherwise the two must be alike.
    """
    if score >= _NAMED_ONLY and (score >= _REMEMBERED or role.is_named(column)):
        return score
    peers = [(other, its) for other, its in filled if not other.optional and column.kind in other.kinds]
    if role.fit(column) < GOOD_FIT or any(other.is_named(its) for other, its in peers):
        return -_REMEMBERED
    is_alike = all(
        other.is_hinted(its) == role.is_hinted(column) and its.has_sentences == column.has_sentences
        for other, its in peers
    )
    return 1 if is_alike else 0


def _refusal(table: Table, roles: Sequence[Role], ties: Sequence[Assignment]) -> TercetError:
    if ties:
        unsure = [role for role in roles if len({getattr(tie.get(role.name), "name", None) for tie in ties}) > 1]
        problem = f"which of the columns is the {_spoken(unsure[0].name)}? More than one choice fits"
        return ask(table, roles, problem, ([column.name for column in tie.values()] for tie in ties))
    required = [role for role in roles if not role.optional]
    problem = "expected " + " and ".join(
        f"{'' if role.name.endswith('s') else 'a '}{_spoken(role.name)}" for role in required
    )
    if len(table.columns) >= len(required) or table.inner_paths():
        return ask(table, roles, problem, _likely_choices(table, required))
    if table.source.read_sheet is not None:
        return table.refusal(problem, "If the table is on another sheet, name that sheet with --sheet.")
    advice = "" if holds_objects(table.source) else "If another sign divides the columns, name it with --delimiter."
    return table.refusal(problem, advice)


def ask(table: Table, roles: Sequence[Role], problem: str, choices: Iterable[Sequence[str]]) -> TercetError:
    """Return the error that asks for --columns, with those of the `choices` that work."""
    if lines := table.suggest(choices):
        return table.refusal(problem, "\n  ".join([f"Name {_order(roles)}, for example:", *lines]))
    paths = ", ".join(table.inner_paths()[:_MAX_PATHS])
    inside = f" These values inside the columns can be named too: {paths}." if paths else ""
    return table.refusal(problem, f"With --columns, name {_order(roles)}.{inside}")


def _likely_choices(table: Table, roles: Sequence[Role]) -> list[list[str]]:
    """Return ways to give the roles columns or values inside them, the best fitting first."""
    whole = with_named_columns(replace(table, rows=iter(table.sample)), table.inner_paths()[:_MAX_PATHS])
    columns = [column for column in whole.columns if column.values]
    scores = {(role.name, column.name): role.score(column) for role in roles for column in columns}
    columns.sort(key=lambda column: -max(scores[role.name, column.name] for role in roles))

    def rank(names: Sequence[str]) -> Any:
        own = [scores[role.name, name] for role, name in zip(roles, names, strict=True)]
        return sum(map(bool, own)), sum(own)

    ways = permutations([column.name for column in columns[: len(roles) + 5]], len(roles))
    ranked = sorted(map(list, ways), key=rank, reverse=True)
    return [names for names in ranked if rank(names)[1] >= rank(ranked[0])[1] / 2]


def _order(roles: Sequence[Role]) -> str:
    return ", then ".join(f"the {_spoken(role.name)}{' if there is one' if role.optional else ''}" for role in roles)


def _spoken(role: str) -> str:
    return "second text" if role == "text_pair" else role.replace("_", " ")
