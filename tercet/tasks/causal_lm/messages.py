"""Turns the messages of OpenAI, Anthropic, Gemini, ShareGPT and others into what chat templates read.

A message has a `role` and a `content` string. It may have `tool_calls`, whose arguments are objects, a `tool_call_id`
and `reasoning_content`. A reply with a `weight` of 0 is not learnt. Any other field goes to the template as it is.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...data.cells import parse_container
from ...data.readers.verdicts import as_verdict
from ...errors import TercetError
from .tools import as_objects, to_call, with_numbers

Message = dict[str, Any]

KNOWN_FIELDS = ("role", "content", "reasoning_content", "tool_calls", "tool_call_id", "weight")
MEDIA_FIELDS = ("image", "images", "video", "videos", "audio", "audios")
ROLE_FIELDS = ("role", "from", "sender", "speaker", "author", "type")
CONTENT_FIELDS = ("content", "value", "parts", "text", "message", "utterance")
SPEAKERS = {
    **dict.fromkeys(("user", "human", "prompter", "customer"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "chatbot", "model", "ai", "agent"), "assistant"),
    **dict.fromkeys(("bing", "bard", "moss", "function_call", "tool_call"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function", "ipython", "tool_response"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
# The fields of an object that holds a whole exchange.
_TURN_SPEAKERS = {
    **SPEAKERS,
    **dict.fromkeys(("input", "prompt", "question", "query", "instruction"), "user"),
    **dict.fromkeys(("output", "response", "answer", "completion", "reply"), "assistant"),
}
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_LEARNT_IF_TRUE = ("weight", "train", "training", "loss", "loss_mask", "loss_scale", "step_loss_mask")
_LEARNT_IF_FALSE = ("mask", "masked")
_RATINGS = ("label", "rating", "feedback")
_REFUSED_FIELDS = (*MEDIA_FIELDS, "attachments", "files", "train_detail", "commands", "tool responses")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_MOSS_MARKS = re.compile(r"<\|[\w ]+\|>: ?(.*)<eo\w>\s*", re.DOTALL)
_TRANSCRIPT_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")


def holds_messages(cell: Any) -> bool:
    """Return whether a cell is a list of messages or of exchanges, judged by its first item."""
    first = next(iter(_items(cell)), None)
    if not isinstance(first, Mapping):
        return False
    has_role = _role_field(first) or not {"role", "from"}.isdisjoint(first)
    has_content = not {*CONTENT_FIELDS, "tool_calls"}.isdisjoint(first)
    return bool(has_role and has_content) or _is_exchange(first)


def is_transcript(cell: Any) -> bool:
    """Return whether a cell is a text with turns that start with `Human:` and `Assistant:`, as in hh-rlhf."""
    return isinstance(cell, str) and cell.lstrip().startswith("Human:") and "\n\nAssistant:" in cell


def to_messages(cell: Any, as_calls: bool = False) -> list[Message]:
    """Convert a message, a transcript, or a list of messages, of exchanges or of texts that take turns.

    With `as_calls`, the text of ShareGPT's speaker `function_call` is parsed into tool calls.
    """
    if is_transcript(cell):
        _, *pieces = _TRANSCRIPT_SPEAKER.split(cell)
        cell = [{"role": role, "content": text.strip()} for role, text in zip(pieces[::2], pieces[1::2], strict=True)]
    items = _items(cell)
    if all(isinstance(item, str) for item in items):
        return [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(items)]
    messages: list[Message] = []
    for fields in (fields for item in items for fields in _split_exchange(item)):
        for message in _convert(fields, as_calls):
            if message.keys() == {"role", "content", "tool_calls"} and _joins_the_last(message, messages):
                messages[-1]["tool_calls"] = [*messages[-1].get("tool_calls", ()), *message["tool_calls"]]
            else:
                messages.append(message)
    return messages


def _items(cell: Any) -> Sequence[Any]:
    """Return the items of a list, or of an object that numbers its turns. Anything else is one item."""
    cell = parse_container(cell)
    if isinstance(cell, Mapping) and cell and all(isinstance(turn, Mapping | None) for turn in cell.values()):
        return [turn for turn in cell.values() if turn]
    return cell if isinstance(cell, list | tuple) else [cell]


def _role_field(fields: Mapping[str, Any]) -> str | None:
    return next((name for name in ROLE_FIELDS if str(fields.get(name)).lower() in SPEAKERS), None)


def _is_exchange(fields: Mapping[str, Any]) -> bool:
    return {_TURN_SPEAKERS.get(str(name).lower()) for name in fields} >= {"user", "assistant"}


def _split_exchange(item: Any) -> list[Any]:
    """Return the messages of a pair, or of an object such as {"human": …, "assistant": …}. A message stays one."""
    if isinstance(item, list | tuple) and len(item) == 2:
        item = dict(zip(("user", "assistant"), item, strict=True))
    if not isinstance(item, Mapping) or _role_field(item) or not _is_exchange(item):
        return [item]
    texts: dict[str, list[Any]] = {"system": [], "user": [], "assistant": []}
    others = {}
    for name, value in item.items():
        if marked := isinstance(value, str) and _MOSS_MARKS.fullmatch(value):
            value = None if marked[1] == "None" else marked[1]
        if (role := _TURN_SPEAKERS.get(str(name).lower())) not in texts:
            others[str(name).lower()] = value
        elif value not in (None, ""):
            texts[role].append(value)
    if len(texts["assistant"]) > 1:
        raise TercetError(f"a turn has more than one reply among {', '.join(item)}. Keep one")
    return [
        {**(others if role == "assistant" else {}), "role": role, "content": _lines(parts)}
        for role, parts in texts.items()
        if parts
    ]


def _lines(parts: Sequence[Any]) -> list[Any]:
    return [piece for part in parts for piece in ("\n", part)][1:]


def _convert(item: Any, as_calls: bool) -> Iterator[Message]:
    """Yield the message. Anthropic and Gemini put the results of tools into a user's message, so those come first."""
    fields = _without_none(item) if isinstance(item, Mapping) else {}
    if not (role_field := _role_field(fields)):
        raise TercetError(f"each message needs a `role`: system, user, assistant or tool. {item!r:.60} has none")
    if refused := next((name for name in _REFUSED_FIELDS if fields.get(name)), None):
        raise TercetError(f"a message has `{refused}`, which cannot be learnt. Remove that field")
    speaker = str(fields.pop(role_field)).lower()
    role = SPEAKERS[speaker]
    if "arguments" in fields:  # OpenAI's Responses API gives a call as an item of its own
        yield {"role": role, "content": "", "tool_calls": [to_call(fields)]}
        return
    content = next((fields.pop(name) for name in (*CONTENT_FIELDS, "refusal") if name in fields), None)
    calls = [
        call
        for name in ("tool_calls", "function_call")
        for call in as_objects(fields.pop(name, None) or [], f"`{name}`")
    ]
    if as_calls and speaker in ("function_call", "tool_call"):
        content, calls = "", as_objects(content, f"the text of `{speaker}`")
    if content is None and not calls:
        raise TercetError("each message needs a `content`")
    if role == "tool" and not _are_parts(content):
        content = _result_text(content)
    parts = _sort_parts(content)
    for result in parts["results"]:
        text = _result_text(result.get("content", result.get("response", "")))
        yield {
            "role": "tool",
            "content": text,
            **_named(tool_call_id=result.get("tool_use_id"), name=result.get("name")),
        }
    if parts["results"] and not parts["text"]:
        return
    thoughts = [fields.pop(name) for name in _REASONING_FIELDS if isinstance(fields.get(name), str)]
    added = _named(
        reasoning_content="".join(thoughts[:1] or parts["thoughts"]),
        tool_calls=list(map(to_call, calls + parts["calls"])),
    )
    if role == "assistant" and not _is_marked_good(fields):
        added["weight"] = 0
    others = {name: value for name, value in fields.items() if name not in (*_LEARNT_IF_TRUE, *_LEARNT_IF_FALSE)}
    yield {"role": role, "content": "".join(parts["text"]), **others, **added}


def _joins_the_last(calls: Message, messages: Sequence[Message]) -> bool:
    """Return whether bare calls follow a reply directly. They are then part of that reply, as parallel calls are."""
    return not calls["content"] and bool(messages) and messages[-1]["role"] == "assistant" and is_learnt(messages[-1])


def is_learnt(message: Message) -> bool:
    return message["role"] == "assistant" and message.get("weight") != 0


def _is_marked_good(fields: dict[str, Any]) -> bool:
    """Read the marks of a reply. A rating that says good or bad is taken out of `fields`, since it is used."""
    verdicts = [as_verdict(fields.pop(name)) for name in _RATINGS if as_verdict(fields.get(name)) is not None]
    for name in (name for name in (*_LEARNT_IF_TRUE, *_LEARNT_IF_FALSE) if name in fields):
        if (verdict := as_verdict(fields[name])) is None:
            raise TercetError(f"a reply is learnt or not, so its `{name}` must be 0 or 1, not {fields[name]!r:.40}")
        verdicts.append(verdict == (name in _LEARNT_IF_TRUE))
    return all(verdicts)


def _sort_parts(content: Any) -> dict[str, list[Any]]:
    """Sort the parts of a message's content into its text, thoughts, calls and results. Any other part is refused."""
    found: dict[str, list[Any]] = {"text": [], "thoughts": [], "calls": [], "results": []}
    for part in content if isinstance(content, list | tuple) else ["" if content is None else content]:
        fields = (
            _without_none(part) if isinstance(part, Mapping) else {"text": str(part) if type(part) is int else part}
        )
        kind = fields.get("type", "text")
        text = fields.get(str(kind), fields.get("text", fields.get("content")))
        if kind == "tool_use" or "functionCall" in fields:
            found["calls"].append(fields.get("functionCall", part))
        elif kind == "tool_result" or "functionResponse" in fields:
            found["results"] += as_objects(fields.get("functionResponse", part), "the result of a tool")
        elif kind in (*_TEXT_PARTS, "thinking") and isinstance(text, str):
            found["thoughts" if kind == "thinking" or fields.get("thought") else "text"].append(text)
        else:
            raise TercetError(f"only text can be learnt, but a message holds {part!r:.60}. Remove that part")
    return found


def _are_parts(content: Any) -> bool:
    """Return whether a tool's result is a list of typed parts, and not just data."""
    kinds = (*_TEXT_PARTS, "tool_result", "image", "image_url", "input_image", "document")
    return isinstance(content, list) and any(
        isinstance(part, Mapping) and (part.get("type") in kinds or "functionResponse" in part) for part in content
    )


def _result_text(content: Any) -> str:
    if _are_parts(content):
        return "".join(_sort_parts(content)["text"])
    return content if isinstance(content, str) else json.dumps(with_numbers(content), ensure_ascii=False, default=str)


def _without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _named(**fields: Any) -> dict[str, Any]:
    """Return the fields that are not empty."""
    return {name: value for name, value in fields.items() if value}
