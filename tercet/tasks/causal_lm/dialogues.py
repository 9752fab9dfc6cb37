"""Reads conversations, and marks the replies in them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from ...data.formats.rows import Row, holds_objects, read_rows
from ...data.sources.source import Source
from ...errors import TercetError
from ...modeling.losses.loss_terms import IGNORE_INDEX

_ROLES = ("system", "user", "assistant", "tool")


class Dialogue(NamedTuple):
    messages: Sequence[dict[str, str]]


def holds_dialogues(source: Source) -> bool:
    first = next(read_rows(source), None) if holds_objects(source) else None
    return first is not None and "messages" in first.cells


def read_dialogues(source: Source) -> Iterator[Dialogue]:
    for dialogue in source.map_rows(_to_dialogue, read_rows(source)):
        if any(message["role"] == "assistant" for message in dialogue.messages[1:]):
            yield dialogue
        else:
            source.counts.skipped["dialogues without a reply"] += 1


def _to_dialogue(row: Row) -> Dialogue:
    messages = row.get("messages")
    if not isinstance(messages, list) or not all(
        isinstance(message, dict) and message.get("role") in _ROLES and isinstance(message.get("content"), str)
        for message in messages
    ):
        raise TercetError(f"{row.where}: each message needs a `content` string and a `role`: {', '.join(_ROLES)}.")
    return Dialogue(messages)


def encode_dialogue(tokenizer: PreTrainedTokenizerBase, dialogue: Dialogue) -> tuple[list[int], list[int]]:
    """Encode a dialogue with the chat template. Returns the ids, and labels for the replies and their end tokens only.

    A reply is found by its position and not by its tokens. So its end token is learnt even if that token also pads.
    """
    ids: list[int] = []
    labels: list[int] = []
    encoded_text = ""
    for turn, message in enumerate(dialogue.messages):
        if message["role"] != "assistant" or turn == 0:
            continue
        prompt = tokenizer.apply_chat_template(
            list(dialogue.messages[:turn]), tokenize=False, add_generation_prompt=True
        )
        with_reply = tokenizer.apply_chat_template(list(dialogue.messages[: turn + 1]), tokenize=False)
        if not (prompt.startswith(encoded_text) and with_reply.startswith(prompt)):
            raise TercetError(
                "This chat template rewrites earlier turns, so the replies cannot be found in its output."
            )
        prompt_ids = tokenizer.encode(prompt[len(encoded_text) :], add_special_tokens=False, verbose=False)
        reply_ids = tokenizer.encode(with_reply[len(prompt) :], add_special_tokens=False, verbose=False)
        ids += prompt_ids + reply_ids
        labels += [IGNORE_INDEX] * len(prompt_ids) + reply_ids
        encoded_text = with_reply
    return ids, labels
