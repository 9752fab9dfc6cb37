"""Writes a dialogue with a chat template, finds the replies in the result, and refuses a template that drops a part."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from ...configuration.stock_names import IGNORE_INDEX
from ...errors import TercetError
from .messages import Message
from .reader import Dialogue

_CURE = (
    "Remove that from the data, or start from a model whose template writes it, such as Qwen/Qwen3-0.6B. Or set "
    "another `chat_template` on the model's tokenizer, save the tokenizer, and pass its folder as --tokenizer_name."
)
_CALL_ID = "call00001"  # Mistral's templates ask for nine characters


class EncodedTurns(NamedTuple):
    ids: list[int]
    labels: list[int]  # the ids of the replies and their end tokens, and `IGNORE_INDEX` elsewhere


def encode_dialogue(tokenizer: PreTrainedTokenizerBase, dialogue: Dialogue) -> list[EncodedTurns]:
    """Encode a dialogue with the chat template, so that each reply follows the prompt that it would have in use.

    Under most templates that gives one sequence. Qwen3's drops the `<think>` part of earlier replies, so there each
    reply starts a new sequence, in which the earlier replies are not scored again.

    A reply is found by its position and not by its tokens. So its end token is learnt even if that token also pads.
    """
    sequences: list[EncodedTurns] = []
    encoded_text = ""
    for turn in dialogue.learnt_turns:
        prompt = render(tokenizer, dialogue, turn, asks_for_reply=True)
        with_reply = render(tokenizer, dialogue, turn + 1)
        if not with_reply.startswith(prompt):
            raise TercetError(
                "This chat template does not write a reply after the prompt that asks for it, so the replies cannot "
                "be found in its output. Pass a tokenizer with another template as --tokenizer_name."
            )
        if not sequences or not prompt.startswith(encoded_text):
            sequences.append(EncodedTurns([], []))
            encoded_text = ""
        prompt_ids = tokenizer.encode(prompt[len(encoded_text) :], add_special_tokens=False, verbose=False)
        reply_ids = tokenizer.encode(with_reply[len(prompt) :], add_special_tokens=False, verbose=False)
        sequences[-1].ids.extend(prompt_ids + reply_ids)
        sequences[-1].labels.extend([IGNORE_INDEX] * len(prompt_ids) + reply_ids)
        encoded_text = with_reply
    return sequences


def render(tokenizer: PreTrainedTokenizerBase, dialogue: Dialogue, turns: int, asks_for_reply: bool = False) -> str:
    """Write the tools and the first `turns` messages. Some templates read the reasoning under the name `thinking`."""
    messages = [
        message | {"thinking": message["reasoning_content"]} if "reasoning_content" in message else message
        for message in dialogue.messages[:turns]
    ]
    tools = list(dialogue.tools) or None
    try:
        return tokenizer.apply_chat_template(messages, tools, tokenize=False, add_generation_prompt=asks_for_reply)
    except (TemplateError, TypeError) as error:
        roles = ", ".join(message["role"] for message in messages[:10])
        raise TercetError(
            f"The model's chat template refuses a dialogue ({roles}): {str(error).rstrip('.')}. {_CURE}"
        ) from error


def check_nothing_is_dropped(tokenizer: PreTrainedTokenizerBase, dialogues: Sequence[Dialogue]) -> None:
    """Refuse a template that leaves out a part of a dialogue, as one without tools does with the calls.

    Templates trim and quote texts. So each shape of dialogue is written once, with a marker in place of each text.
    """
    for shape in dict.fromkeys(map(_shape, dialogues)):
        parts: dict[str, str] = {}
        probe = _probe(shape, parts)
        written = "".join(render(tokenizer, probe, turn + 1) for turn in probe.learnt_turns)
        if dropped := dict.fromkeys(part for marker, part in parts.items() if marker not in written):
            raise TercetError(f"The model's chat template would leave out {' and '.join(dropped)}. {_CURE}")


class _Turn(NamedTuple):
    role: str
    has_text: bool
    has_reasoning: bool
    calls: int
    is_learnt: bool


def _shape(dialogue: Dialogue) -> tuple[bool, tuple[_Turn, ...]]:
    """Return whether there are tools, and what each message has, up to the last reply that is learnt."""
    learnt = dialogue.learnt_turns

    def turns() -> Iterator[_Turn]:
        for turn, message in enumerate(dialogue.messages[: learnt[-1] + 1]):
            has_reasoning = turn in learnt and "reasoning_content" in message
            calls = len(message.get("tool_calls", ()))
            yield _Turn(message["role"], bool(message["content"].strip()), has_reasoning, calls, turn in learnt)

    return bool(dialogue.tools), tuple(turns())


def _probe(shape: tuple[bool, tuple[_Turn, ...]], parts: dict[str, str]) -> Dialogue:
    """Make a dialogue of markers, and note in `parts` what each marker stands for."""

    def mark(part: str) -> str:
        parts[marker := f"marker{len(parts)}x"] = part
        return marker

    def call(part: str) -> dict[str, Any]:
        return {"id": _CALL_ID, "type": "function", "function": {"name": mark(part), "arguments": {"a": mark(part)}}}

    has_tools, turns = shape
    tools = []
    if has_tools:
        schema = {"type": "object", "properties": {"a": {"type": "string", "description": "a"}}, "required": ["a"]}
        function = {"name": mark("the definitions of tools"), "description": "a", "parameters": schema}
        tools.append({"type": "function", "function": function})
    messages = []
    for turn in turns:
        text = "the text beside a tool call" if turn.calls else f"a message of the role {turn.role}"
        message: Message = {"role": turn.role, "content": mark(text) if turn.has_text else ""}
        if turn.has_reasoning:
            message["reasoning_content"] = mark("the reasoning of a reply")
        if turn.calls:
            message["tool_calls"] = [call("a tool call") for _ in range(turn.calls)]
        if turn.role == "tool":
            message |= {"tool_call_id": _CALL_ID, "name": "a"}
        messages.append(message | {"weight": int(turn.is_learnt)})
    return Dialogue(messages, tools)
