"""Finds the text that a pretrained vocabulary turns into `[UNK]`, and adds tokens for that text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tokenizers import AddedToken
from transformers import PreTrainedTokenizerBase

from .boundaries import has_han
from .normalization import bert_normalizer
from .readability import unknown_pieces


@dataclass
class Unknowns:
    share: float  # the fraction of all tokens that are `[UNK]`
    causes: Counter[str]  # how often each piece of text became `[UNK]`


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
