"""Finds the text that a pretrained vocabulary turns into `[UNK]`, and adds tokens for that text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tokenizers import AddedToken
from transformers import PreTrainedTokenizerBase

from ..utils.iteration import chunks
from .as_text import AS_TEXT
from .boundaries import has_han
from .normalization import bert_normalizer

_TEXTS_AT_ONCE = 256


@dataclass
class Unknowns:
    share: float  # the fraction of all tokens that are `[UNK]`
    causes: Counter[str]  # how often each piece of text became `[UNK]`


def unknown_pieces(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> Iterator[tuple[list[str], int]]:
    """Yield, for each text, the pieces that become `[UNK]` and the number of all its tokens. Needs a fast tokenizer."""
    unknown = tokenizer.unk_token_id
    for chunk in chunks(texts, _TEXTS_AT_ONCE):
        encoded = tokenizer(chunk, add_special_tokens=False, return_offsets_mapping=True, **AS_TEXT)
        for text, ids, offsets in zip(chunk, encoded["input_ids"], encoded["offset_mapping"], strict=True):
            yield [text[a:b] for index, (a, b) in zip(ids, offsets, strict=True) if index == unknown], len(ids)


def find_unknowns(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> Unknowns:
    causes: Counter[str] = Counter()
    tokens = 0
    if not tokenizer.is_fast:  # only fast tokenizers give offsets
        return Unknowns(0.0, causes)
    for pieces, length in unknown_pieces(tokenizer, texts):
        causes.update(pieces)
        tokens += length
    return Unknowns(causes.total() / max(1, tokens), causes)


def add_tokens(tokenizer: PreTrainedTokenizerBase, words: Iterable[str]) -> int:
    """Add whole words to the vocabulary, and return how many were new. An added `CT` does not match inside `ACTOR`."""
    known = tokenizer.get_vocab()
    # BERT's normalizer puts spaces around Chinese characters, so `single_word` also matches inside Chinese text.
    pads_chinese = bert_normalizer(tokenizer) is not None
    return tokenizer.add_tokens(
        [
            AddedToken(
                word, single_word=pads_chinese and word.isalnum() and not has_han(word), normalized=not has_han(word)
            )
            for word in words
            if word not in known
        ]
    )
