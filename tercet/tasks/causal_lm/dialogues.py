"""Reads conversations, and marks the replies in them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from ...data.formats.objects import OBJECT_EXTENSIONS
from ...data.formats.rows import Row, read_rows
from ...data.sources.source import Source
from ...errors import TercetError
from ...modeling.losses.loss_terms import IGNORE_INDEX

_ROLES = ("system", "user", "assistant", "tool")


class Dialogue(NamedTuple):
    messages: Sequence[dict[str, str]]


def holds_dialogues(source: Source) -> bool:
    first = next(read_rows(source), None) if source.extension in OBJECT_EXTENSIONS else None
    return first is not None and "messages" in first.cells


def read_dialogues(source: Source) -> Iterator[Dialogue]:
    for dialogue in source.each(_dialogue, read_rows(source)):
        if any(message["role"] == "assistant" for message in dialogue.messages[1:]):
            yield dialogue
        else:
            source.counts.skipped["dialogues without a reply"] += 1


def _dialogue(row: Row) -> Dialogue:
    messages = row.get("messages")
    if not isinstance(messages, list) or not all(
        isinstance(message, dict) and message.get("role") in _ROLES and isinstance(message.get("content"), str)
        for message in messages
    ):
        raise TercetError(f"{row.where}: each message needs a `content` string and a `role`: {', '.join(_ROLES)}.")
    return Dialogue(messages)


def encode_dialogue(tokenizer: PreTrainedTokenizerBase, dialogue: Dialogue) -> tuple[list[int], list[int]]:
    """The ids under the tokenizer's chat template, and labels that keep only the replies, each with its end token.

    A reply is found by its place, not by its tokens, so its end is learnt even where padding is the same token.
    """
    ids: list[int] = []
    labels: list[int] = []
    written = ""
    for turn, message in enumerate(dialogue.messages):
        if message["role"] != "assistant" or turn == 0:
            continue
        prompt = tokenizer.apply_chat_template(
            list(dialogue.messages[:turn]), tokenize=False, add_generation_prompt=True
        )
        whole = tokenizer.apply_chat_template(list(dialogue.messages[: turn + 1]), tokenize=False)
        if not (prompt.startswith(written) and whole.startswith(prompt)):
            raise TercetError("This chat template rewrites earlier turns, so the replies cannot be told from the rest.")
        asked, reply = (
            tokenizer.encode(text, add_special_tokens=False, verbose=False)
            for text in (prompt[len(written) :], whole[len(prompt) :])
        )
        ids += asked + reply
        labels += [IGNORE_INDEX] * len(asked) + reply
        written = whole
    return ids, labels
