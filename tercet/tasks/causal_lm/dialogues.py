"""Defines a dialogue, and marks the replies in its tokens."""

from collections.abc import Sequence
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from ...errors import TercetError
from ...modeling.losses.loss_terms import IGNORE_INDEX


class Dialogue(NamedTuple):
    messages: Sequence[dict[str, str]]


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
