"""Reads conversations, and marks the replies in them."""

from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from ..errors import TercetError
from ..modeling.losses import IGNORE
from ..notices import Tally
from .lines import extension
from .rows import JSON_EXTENSIONS, read_rows

_ROLES = ("system", "user", "assistant", "tool")


class Dialogue(NamedTuple):
    messages: list[dict[str, str]]


def holds_dialogues(path: str) -> bool:
    first = next(read_rows(path), None) if extension(path) in JSON_EXTENSIONS else None
    return first is not None and "messages" in first.cells


def read_dialogues(path: str, tally: Tally) -> list[Dialogue]:
    dialogues = []
    for row in read_rows(path):
        messages = row.get("messages")
        if not isinstance(messages, list) or not all(
            isinstance(message, dict) and message.get("role") in _ROLES and isinstance(message.get("content"), str)
            for message in messages
        ):
            raise TercetError(f"{row.where}: each message needs a `content` string and a `role`: {', '.join(_ROLES)}.")
        if any(message["role"] == "assistant" for message in messages[1:]):
            dialogues.append(Dialogue(messages))
        else:
            tally.skipped["dialogues without a reply"] += 1
    return dialogues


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
        prompt = tokenizer.apply_chat_template(dialogue.messages[:turn], tokenize=False, add_generation_prompt=True)
        whole = tokenizer.apply_chat_template(dialogue.messages[: turn + 1], tokenize=False)
        if not (prompt.startswith(written) and whole.startswith(prompt)):
            raise TercetError("This chat template rewrites earlier turns, so the replies cannot be told from the rest.")
        asked, reply = (
            tokenizer.encode(text, add_special_tokens=False, verbose=False)
            for text in (prompt[len(written) :], whole[len(prompt) :])
        )
        ids += asked + reply
        labels += [IGNORE] * len(asked) + reply
        written = whole
    return ids, labels
