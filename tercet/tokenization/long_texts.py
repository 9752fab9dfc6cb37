"""Shortens a very long text before it is tokenized. A tokenizer needs about a hundred bytes for each character."""

from typing import TYPE_CHECKING

from .templates import AS_TEXT

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

LONG_TEXT = 20_000  # characters. A shorter text is always tokenized whole.
_LONGEST_END = 640_000  # characters
_SPARE_TOKENS = 200  # beside a cut, where a word may be split otherwise than in the whole text


def both_ends(text: str, characters: int = LONG_TEXT // 2) -> str:
    """Return the text without its middle: that many characters from its start, and as many from its end."""
    return text if len(text) <= 2 * characters else text[:characters] + text[-characters:]


def without_unread_middle(tokenizer: "PreTrainedTokenizerBase", text: str, tokens: int) -> str:
    """Return a text of bounded length that starts and ends with the same `tokens` tokens as `text`."""
    size = LONG_TEXT // 2
    while 2 * size < len(text) and size < _LONGEST_END:
        ends = tokenizer([text[:size], text[-size:]], **AS_TEXT)["input_ids"]
        if min(map(len, ends)) > tokens + _SPARE_TOKENS:
            break
        size *= 4
    return both_ends(text, size)
