"""Reads the word boundaries that the user supplies: a dictionary of terms, or text that is already segmented."""

import re

from transformers import PreTrainedTokenizerBase

from ...data.sources.lines import read_lines
from ...data.sources.source import Source
from ...tokenization.as_text import AS_TEXT
from ...tokenization.boundaries import has_han

_JIEBA_COLUMNS = re.compile(r"\s+\d+(\s+[a-z]+)?$")  # a frequency and a part of speech may follow a term


def read_terms(path: str) -> list[str]:
    """Read a dictionary with one term on each line. jieba's dictionary format is accepted too."""
    lines = (line.strip() for _, line in read_lines(Source(path)))
    return [_JIEBA_COLUMNS.sub("", line) if has_han(line) else line for line in lines if line]


def given_word_starts(tokenizer: PreTrainedTokenizerBase, text: str) -> list[bool]:
    """Mark the tokens that start a word: after a space and, outside Chinese, wherever WordPiece starts a word."""
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, **AS_TEXT)
    starts = []
    for token, (start, _) in zip(encoded.tokens(), encoded["offset_mapping"], strict=True):
        around_start = text[start - 1 : start + 1]
        inside_chinese_word = start > 0 and has_han(around_start) and around_start.isalnum()
        starts.append(not (token.startswith("##") or inside_chinese_word))
    return starts
