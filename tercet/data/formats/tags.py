"""Recognizes the tags of BIO, BIOES, BILOU and BMES, in their usual spellings."""

import re
from collections.abc import Iterable
from functools import lru_cache

OUTSIDE = "O"
UNTYPED = "WORD"  # the entity type of a tag that has none, as in word segmentation
_PREFIXED = re.compile(r"(?P<position>[BIEMSLU])(?:[-_](?P<type>.+))?", re.IGNORECASE)
_SUFFIXED = re.compile(r"(?P<type>.+)[-_](?P<position>[BIEMSLU])")


@lru_cache(maxsize=4096)
def split_tag(tag: str) -> tuple[str, str] | None:
    """Return a tag's position and its entity type, such as ("B", "PER"). A tag of no scheme, like NOUN, gives None."""
    if tag.upper() == OUTSIDE:
        return OUTSIDE, ""
    match = _PREFIXED.fullmatch(tag) or _SUFFIXED.fullmatch(tag)
    return (match["position"].upper(), match["type"] or UNTYPED) if match else None


def follow_a_scheme(tags: Iterable[str]) -> bool:
    """Return whether the tags mark where entities begin. Most must, since a part of speech may be called S or M too."""
    inside = [split_tag(tag) for tag in tags if tag.upper() != OUTSIDE]
    return inside.count(None) <= len(inside) / 2
