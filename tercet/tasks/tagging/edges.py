"""Tokenizes text so that an entity can begin or end inside a word, as the unit does in `200ml`.

An edge is named by the characters on its two sides, such as "digit|letter". A model's config lists the edges at which
the entities of its training data begin or end. Between unlike characters, the text is divided before it is tokenized.
Between like characters, as in Thai, each token of a word gets its own tag. The list also has "emoji" if the data
tags its emoji, as a treebank does. Otherwise an emoji is read as a space, and ends an entity.
"""

import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...configuration.task_facts import LIKE_EDGES
from ...tokenization.boundaries import has_han
from ...tokenization.templates import AS_TEXT
from .emoji import EMOJI, without_emoji
from .tags import Tagged

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

TAGS_EMOJI = "emoji"
_MIN_SHARE = 0.01  # of the entities; rarer edges are taken for slips in the annotation
_KINDS = {"L": "letter", "M": "letter", "N": "digit"}  # by Unicode category


class Tokens(NamedTuple):
    ids: list[int]
    offsets: list[tuple[int, int]]  # the start and end of each token in the text
    decides: list[bool]  # whether a token's own tag counts. If not, it follows the token before it.


def find_edges(records: Sequence[Tagged]) -> list[str]:
    """Return the edges inside words at which entities often begin or end."""
    entities = [(record.text, entity) for record in records for entity in record.entities()]
    counts = Counter(_edge_at(text, index) for text, entity in entities for index in (entity.start, entity.end))
    edges = sorted(edge for edge, count in counts.items() if edge and count >= _MIN_SHARE * len(entities))
    tagged_emoji = sum(len(EMOJI.findall(text, entity.start, entity.end)) for text, entity in entities)
    all_emoji = sum(len(EMOJI.findall(record.text)) for record in records)
    return [*edges, TAGS_EMOJI] if tagged_emoji > all_emoji / 2 else edges


def tokenize(tokenizer: "PreTrainedTokenizerBase", text: str, edges: Collection[str]) -> Tokens:
    """Tokenize a text without special tokens. A spelled word follows its first token, except at `edges`."""
    dividing = set(edges).difference(LIKE_EDGES, [TAGS_EMOJI])
    cuts = [index for index in range(len(text)) if _edge_at(text, index) in dividing] if dividing else []
    spaced = " ".join(text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True))
    encoded = tokenizer(spaced, add_special_tokens=False, return_offsets_mapping=True, **AS_TEXT)
    spaces = [cut + earlier for earlier, cut in enumerate(cuts)]
    offsets = [
        (start - bisect_left(spaces, start), end - bisect_left(spaces, end)) for start, end in encoded["offset_mapping"]
    ]
    if TAGS_EMOJI not in edges and (plain := without_emoji(text)) != text:  # a token may count the emoji before it
        offsets = [(end - len(plain[start:end].lstrip()), end) for start, end in offsets]
    words = encoded.word_ids()
    decides = [
        word != previous_word or has_han(text[max(0, start - 1) : end]) or _edge_at(text, start) in edges
        for word, previous_word, (start, end) in zip(words, [None, *words], offsets, strict=False)
    ]
    return Tokens(encoded["input_ids"], offsets, decides)


def count_inexact(record: Tagged, tokens: Tokens) -> int:
    """Count the entities that no tags can give exactly, since they begin or end inside a token or a spelled word."""
    entities = record.entities()
    inside: set[int] = set()
    previous_end = 0
    for (start, end), decides in zip(tokens.offsets if entities else (), tokens.decides, strict=False):
        first = end - len(record.text[start:end].lstrip())  # some tokenizers count the space before a word
        inside.update(range(first + 1, end))
        if not decides and first == previous_end and record.text[first - 1 : first].strip():
            inside.add(first)
        previous_end = end
    return sum(entity.start in inside or entity.end in inside for entity in entities)


def _edge_at(text: str, index: int) -> str | None:
    """Name the edge before `text[index]`. There is none beside a space, a Chinese character or an emoji."""
    pair = text[max(0, index - 1) : index + 1]
    if len(pair) < 2 or any(map(str.isspace, pair)) or has_han(pair) or EMOJI.search(pair):
        return None
    return "|".join(_KINDS.get(unicodedata.category(char)[0], "sign") for char in pair)
