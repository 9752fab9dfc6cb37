"""Reads dialogues: lists of messages, as in ShareGPT, or a prompt and its reply on each row, as in Alpaca."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ...data.cells import parse_container
from ...data.formats.dataset import DATASET
from ...data.formats.parquet import PARQUET
from ...data.formats.registry import find_format
from ...data.readers.inputs import texts_in
from ...data.readers.layouts import join_prompt
from ...data.readers.verdicts import good_rows
from ...data.sources.source import Source
from ...data.tables.fields import name_unused
from ...data.tables.roles import announce_roles, earlier_columns
from ...data.tables.table import Row, Table, has_columns, open_table
from ...errors import TercetError
from .columns import HEADER_NAMES, Columns, dialogue_columns, shows_dialogues
from .messages import KNOWN_FIELDS, MEDIA_FIELDS, Message, holds_messages, is_learnt, is_transcript, to_messages
from .threads import holds_threads, with_joined_threads
from .tools import to_tools


class Dialogue(NamedTuple):
    messages: Sequence[Message]
    tools: Sequence[dict[str, Any]] = ()

    @property
    def learnt_turns(self) -> list[int]:
        """The positions of the replies that are learnt. A greeting that opens the dialogue follows no prompt."""
        return [turn for turn, message in enumerate(self.messages) if turn and is_learnt(message)]

    @property
    def other_texts(self) -> list[str]:
        """What the model reads and writes beside the messages' content: reasoning, and calls and tools as JSON."""
        calls = [call for message in self.messages for call in message.get("tool_calls", ())]
        functions = [json.dumps(one["function"], ensure_ascii=False, default=str) for one in (*calls, *self.tools)]
        return [message["reasoning_content"] for message in self.messages if "reasoning_content" in message] + functions


def holds_dialogues(source: Source) -> bool:
    """Return whether a source is better read as dialogues than as running text."""
    if not has_columns(source):
        return False
    table = _open(source)
    is_open = not source.columns and not earlier_columns(source, ("text",))
    return bool(table.columns) and ((is_open and holds_threads(table)) or shows_dialogues(table))


def read_dialogues(source: Source) -> Iterator[Dialogue]:
    """Yield the dialogues. `source.columns` names the messages, or the prompt and the reply."""
    table = _open(source)
    if not table.columns:
        return
    table = with_joined_threads(table)
    columns = dialogue_columns(table)
    announce_roles(table, {name: role for role, name in columns.items()})
    named_fields = set(KNOWN_FIELDS)
    for dialogue in source.map_rows(lambda row: _read_row(row, columns), good_rows(table, list(columns.values()))):
        if fields := [name for message in dialogue.messages for name in message if name not in named_fields]:
            name_unused(source, fields, within="a message, unless the chat template reads it")
            named_fields.update(fields)
        if any(message.get("weight") == 0 for message in dialogue.messages):
            source.say("replies with a weight of 0, or marked as bad, stay as context and are not learnt")
        if dialogue.learnt_turns:
            yield dialogue
        else:
            has_reply = any(message["role"] == "assistant" for message in dialogue.messages[1:])
            source.counts.skipped[f"dialogues without a reply{' to learn' if has_reply else ''}"] += 1


def _open(source: Source) -> Table:
    has_schema = find_format(source) in (PARQUET, DATASET)

    def reshape(row: Row) -> Row:
        cells = {name: _without_nulls(cell) for name, cell in row.cells.items()} if has_schema else row.cells
        for name, cell in list(cells.items()):
            if isinstance(cell, Mapping) and holds_messages(cell.get("messages")):  # as in OpenAI's preference files
                cells = {other: one for other, one in cells.items() if other != name or source.columns} | dict(cell)
        return replace(row, cells=cells)

    return open_table(source, HEADER_NAMES, reshape)


def _without_nulls(value: Any) -> Any:
    """Remove the fields that Arrow fills in where only other rows have them, such as the arguments of another tool."""
    if isinstance(value, Mapping):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _read_row(row: Row, columns: Columns) -> Dialogue:
    try:
        dialogue = _to_dialogue(row, columns)
    except TercetError as error:
        raise error if str(error).startswith(row.where) else TercetError(f"{row.where}: {error}.") from None
    media = row.find_column([name for name in MEDIA_FIELDS if row.cells.get(name)])
    if media and ("messages" in columns or any(f"<{media[:5]}" in one["content"] for one in dialogue.messages)):
        raise TercetError(f"{row.where}: only text can be learnt, but this dialogue has `{media}`. Remove that field.")
    return dialogue


def _to_dialogue(row: Row, columns: Columns) -> Dialogue:
    cells = {role: row.cells.get(name) for role, name in columns.items()}
    tools = to_tools(cells.get("tools"))
    if "messages" in columns:
        turns = to_messages(row.get(columns["messages"]), as_calls=bool(tools))
    else:
        turns = _prompt_and_reply(row, columns, as_calls=bool(tools))
    if not turns:
        return Dialogue([])
    opening = int(turns[0]["role"] == "system")
    messages = [*turns[:opening], *to_messages(cells.get("history") or [], bool(tools)), *turns[opening:]]
    if system := cells.get("system"):
        content = system.get("parts", system.get("content", system)) if isinstance(system, Mapping) else system
        (message,) = to_messages([{"role": "system", "content": content}])
        if message["content"].strip() and message["content"].strip() != messages[0]["content"].strip():
            messages.insert(0, message)
    return Dialogue(messages, () if _spells_out(messages, tools) else tools)


def _prompt_and_reply(row: Row, columns: Columns, as_calls: bool) -> list[Message]:
    """Join a prompt and its reply. Each may be a text or messages, and a preferred reply may repeat the prompt."""
    reply = _as_messages(row.get(columns["reply"]), as_calls)
    if reply and reply[0]["role"] in ("system", "user"):
        return reply
    if (prompt := _as_messages(row.cells.get(columns.get("prompt", "")), as_calls)) is None:
        names = [columns[role] for role in ("instruction", "prompt", "input") if role in columns]
        prompt = _one_message("user", join_prompt(texts_in(row, names)))
    elif prompt and prompt[-1]["role"] == "assistant":  # the reply takes its place
        prompt.pop()
    if reply is None:
        reply = _one_message("assistant", row.text(columns["reply"]).strip())
    return [*prompt, *reply] if prompt and reply else []


def _as_messages(cell: Any, as_calls: bool) -> list[Message] | None:
    """Return the messages in a cell, or None if it holds a text. A text may be JSON that a model should write."""
    is_printed_list = isinstance(cell, str) and isinstance(parse_container(cell), list) and "role" in cell
    if is_transcript(cell) or ((is_printed_list or not isinstance(cell, str)) and holds_messages(cell)):
        return to_messages(cell, as_calls)
    return [] if cell == [] else None


def _one_message(role: str, text: str) -> list[Message]:
    return [{"role": role, "content": text}] if text else []


def _spells_out(messages: Sequence[Message], tools: Sequence[dict[str, Any]]) -> bool:
    """Return whether the system message holds the tools as JSON, and the calls are plain text, as in Hermes' data."""
    if messages[0]["role"] != "system" or any("tool_calls" in message for message in messages):
        return False
    system = messages[0]["content"].replace("'", '"')
    return all(f'"name": "{tool["function"]["name"]}"' in system for tool in tools)
