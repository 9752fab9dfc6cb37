"""Lets a tagger read full-width letters and digits as their plain forms, and an emoji as a space.

The rules are steps of the tokenizer's normalizer. So offsets still count the characters of the original text, and a
saved tokenizer reads the same in every runtime.
"""

import copy
import json
import string
from typing import Any, cast

from tokenizers import Regex, normalizers
from transformers import PreTrainedTokenizerBase

from ...tokenization.normalization import FULL_WIDTH_OFFSET, bert_normalizer, with_backend
from .emoji import EMOJI

_WITH_SPACES = f" ?(?:{EMOJI.pattern} ?)+"


def with_plain_forms(tokenizer: PreTrainedTokenizerBase, keeps_emoji: bool) -> PreTrainedTokenizerBase:
    """Return a tokenizer with these rules. A full-width form stays if the vocabulary lacks its plain form."""
    current = tokenizer.backend_tokenizer.normalizer
    plain = string.ascii_letters + string.digits
    known = tokenizer(list(plain), add_special_tokens=False)["input_ids"]
    steps = [
        normalizers.Replace(wide, char)
        for char, ids in zip(plain, known, strict=True)
        if tokenizer.unk_token_id not in ids and not _normalize(current, wide := _widen(char)).isascii()
    ]
    if _normalize(current, "a\u3000a") != "a a":
        steps.append(normalizers.Replace("\u3000", " "))
    if not keeps_emoji and json.dumps(_WITH_SPACES, ensure_ascii=False) not in tokenizer.backend_tokenizer.to_str():
        steps.append(normalizers.Replace(Regex(_WITH_SPACES), " "))
    if not steps:
        return tokenizer
    earlier = [*filter(None, cast(Any, current) if isinstance(current, normalizers.Sequence) else [current])]
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    # BERT's own normalizer stays the first step, where `bert_normalizer` looks for it.
    backend.normalizer = normalizers.Sequence([*earlier, *steps] if bert_normalizer(tokenizer) else [*steps, *earlier])
    return with_backend(tokenizer, backend)


def _widen(char: str) -> str:
    return chr(ord(char) + FULL_WIDTH_OFFSET)


def _normalize(normalizer: normalizers.Normalizer | None, text: str) -> str:
    return normalizer.normalize_str(text) if normalizer else text
