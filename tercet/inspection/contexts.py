"""One token in two contexts: its vectors, and how far they part through the layers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..errors import TercetError
from .trace import Trace

Occurrence = tuple[Trace, range]


@dataclass
class Contexts:
    token: str
    occurrences: list[Occurrence]  # two
    vectors: np.ndarray  # (2, layers + 1, width); of a word of several tokens, their mean
    cosines: np.ndarray  # (layers + 1,)


def two_contexts(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, readings: Sequence[Trace], token: str | None
) -> Contexts | None:
    """Without a `token`, the longest stretch of word tokens that occurs twice. None if there is no such."""
    for word in [token] if token else _candidates(readings, tokenizer.all_special_tokens):
        each = [[(reading, span) for span in _spans(reading.tokens, word)] for reading in readings]
        # From two texts if it is in two, and else from one.
        found = [one[0] for one in each if one] + [other for one in each for other in one[1:]]
        if len(found) >= 2:
            vectors = np.stack([reading.vectors(model)[:, span].mean(1) for reading, span in found[:2]])
            lengths = np.linalg.norm(vectors, axis=-1).prod(0)
            return Contexts(word, found[:2], vectors, vectors.prod(0).sum(-1) / np.maximum(lengths, 1e-30))
    if token:
        if tokenizer.unk_token_id in tokenizer.encode(token, add_special_tokens=False):
            raise TercetError(f"The token {token!r} is not in the model's vocabulary. Choose another --token.")
        raise TercetError(f"The token {token!r} must occur twice in the texts. Give a second --text that has it.")
    return None


def _letters(label: str) -> str:
    """What a token adds to the text, without case and spaces. A character of several tokens counts at its first."""
    text, _, part = label.partition("\u2009")
    return "".join(text.removeprefix("##").casefold().split()) if not part or part.startswith("1/") else ""


def _spans(tokens: Sequence[str], word: str) -> list[range]:
    """Those that are whole tokens come first."""
    letters = list(map(_letters, tokens))
    owners = [place for place, text in enumerate(letters) for _ in text]
    spans = []
    for match in re.finditer(re.escape(_letters(word)), "".join(letters)) if _letters(word) else ():
        stop = owners[match.end() - 1] + 1
        while stop < len(tokens) and "\u2009" in tokens[stop] and not letters[stop]:
            stop += 1
        spans.append(range(owners[match.start()], stop))
    return sorted(spans, key=lambda span: "".join(letters[span.start : span.stop]) != _letters(word))


def _candidates(readings: Sequence[Trace], special: Sequence[str]) -> list[str]:
    """A Chinese word is often two tokens, so pairs of single characters count too."""
    words = []
    for reading in readings:
        letters = ["" if token in special else _letters(token) for token in reading.tokens]
        pairs = (one + other for one, other in pairwise(letters) if len(one) == len(other) == 1)
        words += [word for word in (*letters, *pairs) if word.isalnum()]
    return sorted((word for word in dict.fromkeys(words) if words.count(word) > 1), key=len, reverse=True)
