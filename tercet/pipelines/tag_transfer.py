"""Moves the tags of one translation into another translation of the same sentence."""

import re
from collections import defaultdict
from difflib import SequenceMatcher

from ..tokenization.boundaries import HAN

_TOKEN = re.compile(rf"\s*(?:[^\W{HAN}\u3040-\u30ff]+|\S)")  # a word or a sign, with the space before it


def transfer_tags(tagged: str, plain: str, openings: str, closings: str) -> str:
    """Return `plain` with each tag of `tagged` at the matching word. Each tag is one of the given characters."""
    tokens: list[str] = []
    tags = []  # each with the number of tokens before it
    for piece in re.split(f"([{openings}{closings}])", tagged):
        if len(piece) == 1 and piece in openings + closings:
            tags.append((piece, len(tokens)))
        else:
            tokens += _TOKEN.findall(piece)
    targets = _TOKEN.findall(re.sub(f"[{openings}{closings}]", "", plain))
    source_words, target_words = ([token.strip().lower() for token in side] for side in (tokens, targets))
    blocks = SequenceMatcher(None, source_words, target_words, autojunk=False).get_opcodes()

    placed: dict[int, str] = defaultdict(str)
    for tag, position in tags:
        token = position if tag in openings else position - 1  # that the tag belongs to
        new_position = len(targets) if position else 0
        for _, start, end, new_start, new_end in blocks:
            if start <= token < end:
                new_position = new_start + round((position - start) * (new_end - new_start) / (end - start))
        placed[new_position] += tag
    return "".join(placed[position] + token for position, token in enumerate([*targets, ""]))
