"""Defines a dialogue, and marks the replies in its tokens."""

from collections.abc import Sequence
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from ...errors import TercetError
from ...modeling.losses.loss_terms import IGNORE_INDEX


class Dialogue(NamedTuple):
    messages: Sequence[dict[str, str]]


class EncodedTurns(NamedTuple):
    ids: list[int]
    labels: list[int]  # the ids of the replies and their end tokens, and `IGNORE_INDEX` elsewhere


TWO_EXCHANGES = Dialogue([{"role": role, "content": "a"} for role in ("user", "assistant") * 2])


def encode_dialogue(tokenizer: PreTrainedTokenizerBase, dialogue: Dialogue) -> list[EncodedTurns]:
    """Encode a dialogue with the chat template, so that each reply follows the prompt that it would have in use.

    Under most templates that gives one sequence. Qwen3's drops the `<think>` part of earlier replies, so there each
    reply starts a new sequence, in which the earlier replies are not scored again.

    A reply is found by its position and not by its tokens. So its end token is learnt even if that token also pads.
    """
    sequences: list[EncodedTurns] = []
    encoded_text = ""
    for turn, message in enumerate(dialogue.messages):
        if message["role"] != "assistant" or turn == 0:
            continue
        prompt = tokenizer.apply_chat_template(
            list(dialogue.messages[:turn]), tokenize=False, add_generation_prompt=True
        )
        with_reply = tokenizer.apply_chat_template(list(dialogue.messages[: turn + 1]), tokenize=False)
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


def end_of_turn_id(tokenizer: PreTrainedTokenizerBase) -> int:
    """Return the token that closes a reply. In Qwen's base models it is not the tokenizer's end token."""
    (exchange,) = encode_dialogue(tokenizer, Dialogue(TWO_EXCHANGES.messages[:2]))
    special_ids = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    closing_ids = special_ids - {tokenizer.unk_token_id}
    return next((label for label in reversed(exchange.labels) if label in closing_ids), tokenizer.eos_token_id)
