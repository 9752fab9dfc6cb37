"""Writes a text with protected parts as one string, so that it can be split and searched like any other.

Each run of protected parts is a slot, and is masked by one private-use character of its own.
"""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from ..errors import TercetError
from ..tokenization.boundaries import is_spaced
from .protected_text import Parts, Protected, Role, split_at, split_texts, text_of

MASKS = "\U000f0000-\U0010fffd"
MASK = re.compile(f"[{MASKS}]")

_FIRST_MASK = 0xF0000
_MAX_SLOTS = 0x10FFFE - _FIRST_MASK
_CLOSING = re.compile(r"</|[\])]")
_OPENING = re.compile(r"<|!?\[")
_GOES_ON = re.compile(r"[,，、]\s*\Z")


@dataclass(frozen=True)
class Slot:
    parts: tuple[Protected, ...]
    role: Role
    opens: bool  # of a tag: whether it belongs to the text after it
    touches_before: bool  # whether it follows a letter or a digit without a space, in a script that has spaces
    touches_after: bool

    @property
    def text(self) -> str:
        return text_of(self.parts)

    @property
    def may_move(self) -> bool:
        return all(part.may_move for part in self.parts)


@dataclass(frozen=True)
class MaskedText:
    text: str
    slots: dict[str, Slot]  # by mask

    @classmethod
    def of(cls, parts: Parts) -> Self:
        runs = [list(run) for _, run in groupby(split_texts(parts, _find_own_masks), _kind)]
        plain = ["", *("".join(part for part in run if isinstance(part, str)) for run in runs), ""]
        slots: dict[str, Slot] = {}
        open_tags: set[str] = set()
        pieces = []
        for run, before, own, after in zip(runs, plain, plain[1:], plain[2:], strict=False):
            if own:
                pieces.append(own)
                continue
            if len(slots) == _MAX_SLOTS:
                raise TercetError(f"One paragraph has more than {_MAX_SLOTS:,} tags and placeholders. Divide it.")
            pieces.append(chr(_FIRST_MASK + len(slots)))
            protected = tuple(part for part in run if isinstance(part, Protected))
            slots[pieces[-1]] = _make_slot(protected, before, after, open_tags)
        return cls("".join(pieces), slots)

    def masks(self, *roles: Role) -> str:
        return "".join(mask for mask, slot in self.slots.items() if slot.role in roles)

    def unmask(self, text: str) -> Parts:
        """Put the protected parts into a text that has this text's masks."""
        pieces = filter(None, re.split(f"([{MASKS}])", text))
        return [part for piece in pieces for part in (self.slots[piece].parts if piece in self.slots else [piece])]


def _find_own_masks(text: str) -> Parts:
    return split_at(text, ((own.span(), Protected(own[0], Role.TAG)) for own in MASK.finditer(text)))


def _kind(part: str | Protected) -> str:
    """Return a key that is the same for neighbours that go together."""
    if isinstance(part, str):
        return "text"
    return "inline" if part.role in (Role.WORD, Role.TAG) else "between lines"


def _make_slot(parts: tuple[Protected, ...], before: str, after: str, open_tags: set[str]) -> Slot:
    role = _role_of(parts, before, after)
    opens = role is Role.TAG and _opens(text_of(parts), before, after, open_tags)
    touches = (character.isalnum() and is_spaced(character) for character in (before[-1:], after[:1]))
    return Slot(parts, role, opens, *touches)


def _role_of(parts: tuple[Protected, ...], before: str, after: str) -> Role:
    roles = {part.role for part in parts}
    if roles <= {Role.WORD, Role.TAG}:
        stands_alone = before[-1:].isspace() and after[:1].isspace()
        return Role.WORD if Role.WORD in roles or stands_alone else Role.TAG
    is_one_break = roles == {Role.BREAK} and text_of(parts).count("\n") <= 1
    is_inside_a_sentence = after.lstrip()[:1].islower() or _GOES_ON.search(before[-8:])
    return Role.BREAK if is_one_break and is_inside_a_sentence else Role.WALL


def _opens(tag: str, before: str, after: str, open_tags: set[str]) -> bool:
    """Return whether a tag opens. Of two like Markdown's `**`, the first one does."""
    open_tags ^= {tag}
    if not before or before[-1].isspace():
        return True
    if not after or after[0].isspace() or _CLOSING.match(tag):
        return False
    return bool(_OPENING.match(tag)) or tag in open_tags
