"""Reads dialogues: lists of messages, as in ShareGPT, or a prompt and its reply on each row, as in Alpaca."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...data.readers.inputs import texts_in
from ...data.readers.layouts import alpaca_fields, join_prompt
from ...data.readers.running_text import DOCUMENT_COLUMNS
from ...data.sources.source import Source
from ...data.tables.columns import Column
from ...data.tables.roles import Role, announce_roles, assign_roles, earlier_columns, find_roles, usual_names
from ...data.tables.table import Row, Table, has_columns, open_table
from ...errors import TercetError

_SPEAKERS = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "observation"), "tool"),
    "system": "system",
}
_MESSAGE_COLUMNS = ("messages", "conversations", "conversation")
_PROMPT = Role("prompt", ("question", "query", "input", "user", "human", "q", "问题", "提问", "问"), hints=("ask",))
_REPLY = Role("reply", ("completion", "answer", "response", "output", "assistant", "a", "回答", "答案", "回复", "答"))

Message = dict[str, str]


class Dialogue(NamedTuple):
    messages: Sequence[Message]


def holds_dialogues(source: Source) -> bool:
    """Return whether a source has messages, or prompts and replies. A column that is named as a text comes first."""
    if not has_columns(source):
        return False
    table = _open(source)
    names = [column.name for column in table.columns]
    if _message_column(table):
        return True
    if earlier := earlier_columns(source, ("text", "reply")):
        return any(column["role"] == "reply" for column in earlier)
    if source.columns or not set(DOCUMENT_COLUMNS).isdisjoint(names):
        return False
    if alpaca_fields(dict.fromkeys(names)):
        return True
    if not (chosen := find_roles(table, [_PROMPT, _REPLY], _asks_most)):
        return False
    prompt, reply = map(table.column, chosen.values())
    are_named = all(role.is_named(one) or role.is_hinted(one) for role, one in ((_PROMPT, prompt), (_REPLY, reply)))
    return are_named or _share_of_questions(prompt) > 0.5 > _share_of_questions(reply)


def read_dialogues(source: Source) -> Iterator[Dialogue]:
    """Yield the dialogues. `source.columns` names the messages, or the prompt and the reply."""
    table = _open(source)
    if not table.columns:
        return
    read_turns = _turn_reader(table)
    for messages in source.map_rows(lambda row: [*_earlier_turns(row), *read_turns(row)], table.rows):
        if any(message["role"] == "assistant" for message in messages[1:]):
            yield Dialogue(messages)
        else:
            source.counts.skipped["dialogues without a reply"] += 1


def _open(source: Source) -> Table:
    return open_table(source, (*usual_names([_PROMPT, _REPLY]), *DOCUMENT_COLUMNS, "instruction", "label", "title"))


def _message_column(table: Table) -> str | None:
    """Return the column of lists of messages: the one that --columns names, or else by its name or its content."""
    names = table.resolve(table.source.columns) if table.columns else []
    if names and names != ["messages"]:
        return names[0] if len(names) == 1 and _holds_messages(table.column(names[0])) else None
    found = [column.name for column in table.columns if column.name == "messages" or _holds_messages(column)]
    return next((name for name in _MESSAGE_COLUMNS if name in found), found[0] if len(found) == 1 else None)


def _holds_messages(column: Column) -> bool:
    first = next((cell[0] for cell in column.cells if isinstance(cell, list) and cell), None)
    return isinstance(first, Mapping) and not {"role", "from"}.isdisjoint(first)


def _turn_reader(table: Table) -> Callable[[Row], list[Message]]:
    if name := _message_column(table):
        announce_roles(table, {name: "messages"})
        return lambda row: _to_messages(row.get(name), row)
    if not table.source.columns and (fields := alpaca_fields(dict.fromkeys(column.name for column in table.columns))):
        prompt, reply = fields
        announce_roles(table, dict(zip(prompt, ("instruction", "input"), strict=False)) | {reply: "reply"})
    else:
        *prompt, reply = assign_roles(table, [_PROMPT, _REPLY], _asks_most).values()

    def read(row: Row) -> list[Message]:
        if isinstance(row.get(reply), list):  # TRL gives both as lists of messages
            return [*_to_messages(row.get(prompt[0]), row), *_to_messages(row.cells[reply], row)]
        return _exchange(join_prompt(texts_in(row, prompt)), row.text(reply).strip())

    return read


def _earlier_turns(row: Row) -> list[Message]:
    """Return the system message and the history, which ShareGPT and Alpaca may give in fields of their own."""
    if "messages" in row.cells:
        return []
    system = row.cells.get("system")
    turns = [{"role": "system", "content": system}] if isinstance(system, str) and system.strip() else []
    for pair in row.cells["history"] if isinstance(row.cells.get("history"), list) else ():
        if not isinstance(pair, list) or list(map(type, pair)) != [str, str]:
            raise TercetError(f"{row.where}: each item of `history` must be a prompt and its reply.")
        turns += _exchange(*pair)
    return turns


def _exchange(prompt: str, reply: str) -> list[Message]:
    return [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}] if prompt and reply else []


def _to_messages(cell: Any, row: Row) -> list[Message]:
    messages = []
    for item in cell if isinstance(cell, list) else [None]:
        fields = item if isinstance(item, dict) else {}
        role = _SPEAKERS.get(str(fields.get("role", fields.get("from"))).lower())
        content = fields.get("content", fields.get("value"))
        if role is None or not isinstance(content, str):
            raise TercetError(
                f"{row.where}: each message needs a `content` string and a `role`: system, user, assistant, tool."
            )
        others = {name: value for name, value in fields.items() if name not in ("from", "value")}
        messages.append(others | {"role": role, "content": content})
    return messages


def _asks_most(columns: Mapping[str, Column]) -> float:
    return _share_of_questions(columns["prompt"])


def _share_of_questions(column: Column) -> float:
    texts: Sequence[str] = column.values or [" "]
    return sum(text[-1] in "?？吗呢" for text in texts) / len(texts)
