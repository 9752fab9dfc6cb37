"""Finds the parts of a text that a translation must keep exactly: placeholders, tags, code, URLs and addresses.

`MaskedText` writes each run of such parts as one private-use character, its mask. The text can then be split and
searched like any other string.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from itertools import groupby
from typing import Self

from ...errors import TercetError
from ...tokenization.boundaries import HAN, is_spaced


class PartKind(Enum):
    """What a protected part does in its sentence."""

    WORD = auto()  # It takes the place of a word, as `{name}` or a URL does.
    TAG = auto()  # It lies between words, as `<b>` does.
    BREAK = auto()  # It ends a line, which may or may not end the sentence.
    SEPARATOR = auto()  # The texts on its two sides have nothing to do with each other.


@dataclass(frozen=True, eq=False)
class Protected:
    """Holds a part of a text that no model gets to read."""

    text: str
    kind: PartKind
    may_move: bool = False  # whether it may change places with other protected parts, which `%s` or a tag may not


Parts = list[str | Protected]
Found = Iterable[tuple[tuple[int, int], Protected]]  # each with its start and end, in order and without overlap

_URL_CHARACTER = rf"(?:[^\s<>\"`()\x00-\x1f\u2010-\u206f\u3000-\u30ff\uff00-\uffef{HAN}]|(?<=[/=#])[{HAN}]+)"
_URL = rf"(?:(?:https?|s?ftp|file|ssh|wss?)://|mailto:|(?<![\w.])www\.)(?:{_URL_CHARACTER}|\({_URL_CHARACTER}*\))+"
_EMOJI = "\u2600-\u27bf\U0001f000-\U0001faff"
_ATTRIBUTE = r"""\s+[\w:.@-]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]+))?"""
_PATTERNS = {
    "movable": (
        r"``[^`\n]+``|`[^`\n]+`",
        rf"{_URL}(?<![.,;:!?'*»\]])",
        r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
        r"\{\{\{?[^{}\n]*\}\}\}?|[$%#]?\{[^{}\s\\%][^{}\n]*\}|\{ [$-]?[\w.-]+ \}",  # {{name}}, ${name}, {0:.2f}
        r"%(?:\(\w+\)|\d+\$)[-+#0]*\d*(?:\.\d+)?l{0,2}[a-zA-Z@]",  # %(name)s, %1$s
        r"%[A-Z_]{2,}%|\$[A-Za-z_]\w*\$?",  # %PATH%, $HOME
    ),
    "fixed": (
        r"\{\}|%%",
        r"(?<!\d)%[-+#0]*(?:\d+|\*)?(?:\.(?:\d+|\*))?(?:hh?|ll?|z)?[sdiufFeEgGxXocpr@]|(?<!\d)%\d\d?(?!\d)",  # %s, %1
        r"<(code|kbd|samp|var|tt)\b[^<>]*>[^<>]*</(?:code|kbd|samp|var|tt)>",
        r"&(?:[a-zA-Z]{2,8}|#\d{1,7}|#x[\da-fA-F]{1,6});",
    ),
    "line_break": (r"<br\s*/?>|\\[nN](?![a-z]+[\\.])",),
    "tag": (
        rf"</?[A-Za-z\d][\w:.-]*(?:{_ATTRIBUTE})*\s*/?>|<!--[^<>]*-->",
        r"\{\\[^{}]*\}|\{%[^{}]*%\}",  # a subtitle's style, a template's statement
        rf"[{_EMOJI}][{_EMOJI}\ufe0f\u200d]*",
        r"[\x00-\x08\x0e-\x1b]+",  # control characters, which also serve as placeholder tokens
    ),
}
_GROUPS = "|".join(f"(?P<{name}>{'|'.join(patterns)})" for name, patterns in _PATTERNS.items())
_PROTECTED = re.compile(_GROUPS, re.ASCII)
_KINDS = {
    "movable": PartKind.WORD,
    "fixed": PartKind.WORD,
    "line_break": PartKind.BREAK,
    "tag": PartKind.TAG,
    "separator": PartKind.SEPARATOR,
}
_LINE_END = re.compile(r"(?P<line_break>\r\n?|[\n\u2028\u2029])")
_ANY_SIGN = re.compile(rf"[`:@{{%$<&\\\x00-\x1b{_EMOJI}]|www\.")  # a text without one of these needs no closer look

# In ICU's `{n, plural, one {# file} other {# files}}`, each branch is a text of its own.
_CHOICE = r"\{\s*\w+\s*,\s*(?:plural|selectordinal|select)\s*,[^{}]*\{"
_CHOICE_SYNTAX = re.compile(rf"(?P<separator>{_CHOICE}|\}}\s*=?[\w.-]+\s*\{{|\}}\s*\}})|(?P<movable>\{{[^{{}}]*\}}|#)")


def find_protected(text: str) -> Parts:
    """Split a text into plain text and protected parts. Joining all their texts gives `text` again."""
    if not _ANY_SIGN.search(text):
        return [text] if text else []
    return split_texts(split_at(text, find_choice_syntax(text)), partial(_split_by, _PROTECTED))


def find_choice_syntax(text: str) -> Found:
    """Find what surrounds the branches of an ICU plural or select, and the arguments inside the branches."""
    return _find(_CHOICE_SYNTAX, text) if re.search(_CHOICE, text) else []


def find_line_ends(text: str) -> Parts:
    return _split_by(_LINE_END, text)


def _split_by(pattern: re.Pattern[str], text: str) -> Parts:
    return split_at(text, _find(pattern, text))


def _find(pattern: re.Pattern[str], text: str) -> Found:
    """Protect each match. The name of the group that matched says what kind of part the match is."""
    return [
        (match.span(), Protected(match[0], _KINDS[str(match.lastgroup)], may_move=match.lastgroup == "movable"))
        for match in pattern.finditer(text)
    ]


def split_at(text: str, found: Found) -> Parts:
    """Replace each span of a text by its protected part."""
    parts: Parts = []
    position = 0
    for (start, end), protected in found:
        parts += [text[position:start], protected]
        position = end
    return [part for part in (*parts, text[position:]) if part]


def split_texts(parts: Parts, split: Callable[[str], Parts]) -> Parts:
    """Split each plain text further. The protected parts stay as they are."""
    return [new for part in parts for new in (split(part) if isinstance(part, str) else [part])]


def text_of(parts: Iterable[str | Protected]) -> str:
    return "".join(part if isinstance(part, str) else part.text for part in parts)


def plain_text_of(parts: Iterable[str | Protected]) -> str:
    return "".join(part for part in parts if isinstance(part, str))


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


MASKS = "\U000f0000-\U0010fffd"
MASK = re.compile(f"[{MASKS}]")

_OWN_MASK = re.compile(f"(?P<tag>[{MASKS}])")  # a private-use character that the text has already
_FIRST_MASK = 0xF0000
_MAX_SLOTS = 0x10FFFE - _FIRST_MASK
_CLOSING = re.compile(r"</|[\])]")
_OPENING = re.compile(r"<|!?\[")
_GOES_ON = re.compile(r"[,，、]\s*\Z")


@dataclass(frozen=True)
class Slot:
    """Holds a run of protected parts, which stay together in a translation."""

    parts: tuple[Protected, ...]
    kind: PartKind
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
        runs = [list(run) for _, run in groupby(split_texts(parts, partial(_split_by, _OWN_MASK)), _run_key)]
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

    def masks(self, *kinds: PartKind) -> str:
        return "".join(mask for mask, slot in self.slots.items() if slot.kind in kinds)

    def unmask(self, text: str) -> Parts:
        """Put the protected parts into a text that has this text's masks."""
        pieces = filter(None, re.split(f"([{MASKS}])", text))
        return [part for piece in pieces for part in (self.slots[piece].parts if piece in self.slots else [piece])]


def _run_key(part: str | Protected) -> str:
    """Return a key that is the same for neighbours that go together."""
    if isinstance(part, str):
        return "text"
    return "inline" if part.kind in (PartKind.WORD, PartKind.TAG) else "between lines"


def _make_slot(parts: tuple[Protected, ...], before: str, after: str, open_tags: set[str]) -> Slot:
    kind = _kind_of(parts, before, after)
    opens = kind is PartKind.TAG and _opens(text_of(parts), before, after, open_tags)
    touches = (character.isalnum() and is_spaced(character) for character in (before[-1:], after[:1]))
    return Slot(parts, kind, opens, *touches)


def _kind_of(parts: tuple[Protected, ...], before: str, after: str) -> PartKind:
    kinds = {part.kind for part in parts}
    if kinds <= {PartKind.WORD, PartKind.TAG}:
        stands_alone = before[-1:].isspace() and after[:1].isspace()
        return PartKind.WORD if PartKind.WORD in kinds or stands_alone else PartKind.TAG
    is_one_break = kinds == {PartKind.BREAK} and text_of(parts).count("\n") <= 1
    is_inside_a_sentence = after.lstrip()[:1].islower() or _GOES_ON.search(before[-8:])
    return PartKind.BREAK if is_one_break and is_inside_a_sentence else PartKind.SEPARATOR


def _opens(tag: str, before: str, after: str, open_tags: set[str]) -> bool:
    """Return whether a tag opens. Of two like Markdown's `**`, the first one does."""
    open_tags ^= {tag}
    if not before or before[-1].isspace():
        return True
    if not after or after[0].isspace() or _CLOSING.match(tag):
        return False
    return bool(_OPENING.match(tag)) or tag in open_tags
