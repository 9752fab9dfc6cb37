"""Compares the vectors of one token in two contexts, layer by layer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..errors import TercetError
from .trace import BYTE_MARK, Trace


@dataclass
class Contexts:
    token: str
    occurrences: list[tuple[Trace, range]]  # exactly two
    vectors: np.ndarray  # (2, layers + 1, width); for a word of several tokens, their mean
    cosines: np.ndarray  # (layers + 1,)


def two_contexts(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, traces: Sequence[Trace], token: str | None
) -> Contexts | None:
    """Compare two occurrences of `token`, by default the longest word that occurs twice. None if no word does."""
    for word in [token] if token else _repeated_words(traces, tokenizer.all_special_tokens):
        by_text = [[(trace, span) for span in _find_spans(trace.tokens, word)] for trace in traces]
        # Prefer occurrences in two different texts.
        found = [hits[0] for hits in by_text if hits] + [hit for hits in by_text for hit in hits[1:]]
        if len(found) >= 2:
            vectors = np.stack([trace.vectors(model)[:, span].mean(1) for trace, span in found[:2]])
            lengths = np.linalg.norm(vectors, axis=-1).prod(0)
            return Contexts(word, found[:2], vectors, vectors.prod(0).sum(-1) / np.maximum(lengths, 1e-30))
    if token:
        if tokenizer.unk_token_id in tokenizer.encode(token, add_special_tokens=False):
            raise TercetError(f"The token {token!r} is not in the model's vocabulary. Choose another --token.")
        raise TercetError(f"The token {token!r} must occur twice in the texts. Give a second --text that has it.")
    return None


def _letters(label: str) -> str:
    """Return a token's text without case and spaces. A character made of several tokens counts only at the first."""
    text, _, byte_number = label.partition(BYTE_MARK)
    if byte_number and not byte_number.startswith("1/"):
        return ""
    return "".join(text.removeprefix("##").casefold().split())


def _find_spans(tokens: Sequence[str], word: str) -> list[range]:
    """Return the token positions of each occurrence of `word`. Occurrences that fill whole tokens come first."""
    wanted = _letters(word)
    if not wanted:
        return []
    letters = list(map(_letters, tokens))
    token_of_letter = [position for position, text in enumerate(letters) for _ in text]
    spans = []
    for match in re.finditer(re.escape(wanted), "".join(letters)):
        stop = token_of_letter[match.end() - 1] + 1
        while stop < len(tokens) and BYTE_MARK in tokens[stop] and not letters[stop]:
            stop += 1
        spans.append(range(token_of_letter[match.start()], stop))
    return sorted(spans, key=lambda span: "".join(letters[span.start : span.stop]) != wanted)


def _repeated_words(traces: Sequence[Trace], special: Sequence[str]) -> list[str]:
    """List the words that occur more than once, longest first.

    Pairs of single characters count too, because a Chinese word is often two tokens.
    """
    words = []
    for trace in traces:
        letters = ["" if token in special else _letters(token) for token in trace.tokens]
        pairs = (one + other for one, other in pairwise(letters) if len(one) == len(other) == 1)
        words += [word for word in (*letters, *pairs) if word.isalnum()]
    return sorted((word for word in dict.fromkeys(words) if words.count(word) > 1), key=len, reverse=True)
