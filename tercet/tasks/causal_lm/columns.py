"""Finds the columns of a table of dialogues: the messages, or the prompt and the reply, and what goes with them."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from ...data.cells import parse_container, plain_name
from ...data.readers.layouts import CHOSEN_COLUMNS, alpaca_fields
from ...data.readers.running_text import DOCUMENT_COLUMNS
from ...data.readers.verdicts import verdict_columns
from ...data.tables.columns import Column, Kind
from ...data.tables.roles import Role, ask, choose_roles, earlier_columns, find_roles, usual_names
from ...data.tables.table import Table
from .messages import holds_messages, is_transcript

_PROMPT = Role(
    "prompt", ("question", "query", "input", "user", "human", "q", "问题", "提问", "问"), fallback=(), hints=("ask",)
)
_REPLY = Role("reply", ("completion", "answer", "response", "output", "assistant", "a", "回答", "答案", "回复", "答"))
_MESSAGE_COLUMNS = ("messages", "conversations", "conversation", "contents", "chat_messages")
_SYSTEM_COLUMNS = ("system", "system_prompt", "system_message", "system_instruction", "systeminstruction")
_SIDE_COLUMNS = {
    "system": (
        *_SYSTEM_COLUMNS,
        "systemprompt",
        "sys_prompt",
        "meta_instruction",
        "preamble",
        "系统提示",
        "系统提示词",
    ),
    "history": ("history", "chat_history", "conversation_history"),
    "tools": ("tools", "functions", "available_tools"),
}
_PROMPT_PARTS = {"instruction": ("instruction",), "input": ("input", "context")}
HEADER_NAMES = (*usual_names([_PROMPT, _REPLY]), *DOCUMENT_COLUMNS, "instruction", "label", "title", "role", "chosen")

Columns = dict[str, str]  # the name of each role's column


def shows_dialogues(table: Table) -> bool:
    """Return whether a table has messages, or prompts and replies. A column that is named as a text comes first."""
    names = [column.name for column in table.columns]
    if _message_columns(table):
        return True
    if earlier := earlier_columns(table.source, ("text", "reply")):
        return any(column["role"] == "reply" for column in earlier)
    if table.source.columns:
        return _chosen_column(table) in table.resolve(table.source.columns)[1:]
    if not set(DOCUMENT_COLUMNS).isdisjoint(names):
        return False
    if alpaca_fields(dict.fromkeys(names)) or any(holds_messages(_first(column)) for column in table.columns):
        return True
    if chosen := _chosen_column(table):
        return is_transcript(_first(table.column(chosen))) or bool(_named(table, _PROMPT, ("instruction",)))
    if not (pair := find_roles(table, [_PROMPT, _REPLY], _asks_most)):
        return False
    prompt, reply = map(table.column, pair.values())
    are_named = all(role.is_named(one) or role.is_hinted(one) for role, one in ((_PROMPT, prompt), (_REPLY, reply)))
    return are_named or _share_of_questions(prompt) > 0.5 > _share_of_questions(reply)


def dialogue_columns(table: Table) -> Columns:
    """Return the column of each role: `messages`, or `prompt` and `reply`, and any others that the table has.

    Those are `system`, `tools` and `history`, and the `instruction` and `input` around a prompt.
    """
    columns = _main_columns(table)
    usual = dict(_SIDE_COLUMNS)
    if "prompt" in columns and not table.source.columns and table.column(columns["prompt"]).kind is not Kind.NESTED:
        earlier = {column["role"] for column in earlier_columns(table.source, ("reply",))}
        usual |= {role: names for role, names in _PROMPT_PARTS.items() if role in earlier or not earlier}
    for role, names in usual.items():
        others = (column for column in table.columns if column.name not in columns.values())
        if found := [column for column in others if plain_name(column.name) in names and _may_be(role, column)]:
            columns.setdefault(role, found[0].name)
    return columns


def _main_columns(table: Table) -> Columns:
    lists = _message_columns(table)
    if given := table.source.columns:
        if lists:
            return {"messages": lists[0]}
        if len(given) == 1 and _takes_turns(column := table.column(table.resolve(given)[0])):
            return {"messages": column.name}
        return choose_roles(table, [_PROMPT, _REPLY], _asks_most)
    chosen, prompt, reply = _chosen_column(table), _named(table, _PROMPT), _named(table, _REPLY)
    lists = [name for name in lists if name not in (chosen, reply) and "rejected" not in name] or lists[:1]
    if lists and not (chosen in lists or reply in lists):
        if len(lists) > 1:
            raise ask(table, [Role("messages")], "more than one column holds messages", ([name] for name in lists))
        reply = chosen or (None if _has_a_reply(table.column(lists[0])) and lists[0] != prompt else reply)
        return {"prompt": lists[0], "reply": reply} if reply else {"messages": lists[0]}
    names = [column.name for column in table.columns]
    if fields := alpaca_fields(dict.fromkeys([*names, "output"] if chosen else names)):
        return dict(zip(("instruction", "input"), fields[0], strict=False)) | {"reply": chosen or fields[1]}
    if chosen and prompt:
        return {"prompt": prompt, "reply": chosen}
    if chosen and _takes_turns(table.column(chosen)):
        return {"messages": chosen}
    if not (prompt and reply) and len(lists := [one.name for one in table.columns if _takes_turns(one)]) == 1:
        return {"messages": lists[0]}
    return choose_roles(table, [_PROMPT, _REPLY], _asks_most)


def _message_columns(table: Table) -> list[str]:
    """Return the column of messages that --columns names or that has a usual name, or else all with lists of roles."""
    given = table.source.columns
    if given and list(given) != ["messages"]:
        names = table.resolve(given) if table.columns else []
        return names if len(names) == 1 and holds_messages(_first(table.column(names[0]))) else []
    first = {column.name: _first(column) for column in table.columns}
    for name in _MESSAGE_COLUMNS:
        if name in first and (name == "messages" or holds_messages(first[name])):
            return [name]
    return [name for name, cell in first.items() if _lists_roles(cell) and name not in _SIDE_COLUMNS["history"]]


def _lists_roles(cell: Any) -> bool:
    return isinstance(cell, list) and holds_messages(cell) and not {"role", "from"}.isdisjoint(cell[0])


def _takes_turns(column: Column) -> bool:
    """Return whether a column may hold whole dialogues in any form, also as bare texts or as pairs of texts."""
    cell = _first(column)
    if isinstance(cell, list) and all(isinstance(item, str | list) for item in cell):
        texts = chain.from_iterable([item] if isinstance(item, str) else item for item in cell)
        return Column(column.name, column.number, list(texts)).has_sentences
    return holds_messages(cell) or is_transcript(cell)


def _has_a_reply(column: Column) -> bool:
    """Return whether the first dialogue goes on after the user's last message."""
    cell = _first(column)
    last = cell[-1] if isinstance(cell, list) and isinstance(cell[-1], Mapping) else {}
    return last.get("role", last.get("from")) not in ("user", "human")


def _chosen_column(table: Table) -> str | None:
    """Return the column of the preferred replies. A `chosen` without a partner may only name the better reply."""
    has_partner = any("rejected" in column.name for column in table.columns)
    for column in table.columns:
        if plain_name(column.name) in CHOSEN_COLUMNS and column.values and column.name not in verdict_columns(table):
            return column.name if has_partner or column.kind is Kind.NESTED or column.has_sentences else None
    return None


def _named(table: Table, role: Role, more_names: Sequence[str] = ()) -> str | None:
    """Return the column with the most usual of a role's names."""
    names = {plain_name(column.name): column.name for column in table.columns if column.values}
    return next((names[name] for name in (role.name, *role.names, *more_names) if name in names), None)


def _may_be(role: str, column: Column) -> bool:
    """Return whether a column's content suits its name. `tools` may also be hammers, and a `history` may be a text."""
    cell = _first(column)
    if role in _PROMPT_PARTS:
        return isinstance(cell, str) and column.kind not in (Kind.ID, Kind.NUMBER, Kind.DATE)
    if role == "system":
        return isinstance(cell, str | list | Mapping | None)
    if role == "tools" and isinstance(cell, list):
        cell = parse_container(cell[0])
    return isinstance(cell, list | Mapping | None) or str(cell).lstrip().startswith(("[", "{")) or is_transcript(cell)


def _first(column: Column) -> Any:
    """Return the first cell that is not empty, with JSON text parsed."""
    return next(filter(None, map(parse_container, column.cells)), None)


def _asks_most(columns: Mapping[str, Column]) -> float:
    return _share_of_questions(columns["prompt"])


def _share_of_questions(column: Column) -> float:
    texts: Sequence[str] = column.values or [" "]
    return sum(text[-1] in "?？吗呢" for text in texts) / len(texts)
