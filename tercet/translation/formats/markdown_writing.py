"""Writes the translation of a Markdown paragraph, so that it stays text and the markup around it still works."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from markdown_it.common.utils import unescapeAll

from .markdown_blocks import make_parser, parse_blocks, without_directives
from .passages import Passage, Syntax, unwrap
from .templates import FILLER

TEXT_TOKENS = ("text", "text_special", "softbreak")
BARE_URL = rf"(?:https?://|www\.)[!\#-;=?-Z\\^_a-~{FILLER}]*[A-Za-z0-9_/=\#&{FILLER}-]"

_BARE_URL = re.compile(BARE_URL)
_SPECIAL = re.compile(r"[\\`*\[\]<|~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|\$(?![\d\s])|(?<![^ ])#(?=#*$)")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_BLOCK_MARKER = re.compile(r"\A(\d+(?=[.)](?:\s|$))|(?=[#>]|[-+=:]+(?:\s|$)))")
# To CommonMark these are text, but nobody writes them as prose. They are always escaped, so a source that has one
# without its escape does not come back as it was, and is left alone.
_FOREIGN = re.compile(
    r"""(?<!\\)(?:
      \](?=\() | \{(?=[{%]) | <(?=<<|!--|[A-Za-z][\w.-]*+\s++[\w-]++=)
    | ^(?P<indentation>[ \t]*+)(?=[=+:!?%/^@;]{3}|::|%%|\+[-=]{2}|\.\.[ ]\S)[!-~]
    )""",
    re.VERBOSE | re.MULTILINE,
)
_EMPTY = "\u200b"  # a zero-width space, because Markdown cannot emphasize nothing
_PARSER = make_parser(max_nesting=20)


class Block(NamedTuple):
    references: dict[str, Any]
    starts_line: bool = False
    is_underlined: bool = False


class _Edges(NamedTuple):
    """Says which delimiters of emphasis a text touches."""

    follows_opener: bool
    follows_closer: bool
    precedes_opener: bool
    precedes_closer: bool


@dataclass(frozen=True)
class Paragraph(Syntax):
    block: Block
    edges: Sequence[_Edges] = ()  # of each text, in a paragraph with emphasis

    @classmethod
    def of(cls, passage: Passage, block: Block, openers: set[int], closers: set[int]) -> Self:
        """`openers` and `closers` have the position of each character of a delimiter of emphasis."""
        spans = passage.spans if openers else []
        return cls(block, [_Edges(a - 1 in openers, a - 1 in closers, b in openers, b in closers) for a, b in spans])

    def read(self, source: str) -> str:
        return unescapeAll(unwrap(source))

    def spelling(self, source: str) -> str:
        return self.read(_FOREIGN.sub("\0", source))

    def write(self, passage: Passage, texts: list[str]) -> list[str]:
        """Escape the texts. A sign that needs no escape in the source gets none, if that is safe in the translation."""
        escaped = self._escaped(passage, texts, bare=set())
        if not any("\\" in text for text in escaped):
            return escaped
        source = " ".join(passage.sources)
        light = self._escaped(passage, texts, bare=set(_ESCAPE.sub("", source)) - set(_ESCAPE.findall(source)))
        if light in (escaped, passage.sources):
            return light
        is_same_text = list(map(self.read, light)) == list(map(self.read, escaped))
        is_safe = is_same_text and self.keeps_structure(*map(passage.with_markup, (passage.sources, light)))
        return light if is_safe else escaped

    def structure(self, source: str) -> object:
        tokens = _PARSER.inline.parse(without_directives(source), _PARSER, self.block.references, [])
        return [token.type for token in tokens if token.type not in TEXT_TOKENS], super().structure(source)

    def keeps_structure(self, source: str, written: str) -> bool:
        if self.block.starts_line and _begins_a_block(written) and not _begins_a_block(source):
            return False
        return super().keeps_structure(source, written)

    def _escaped(self, passage: Passage, texts: list[str], bare: set[str]) -> list[str]:
        texts = [_SPECIAL.sub(lambda sign: sign[0] if sign[0] in bare else rf"\{sign[0]}", text) for text in texts]
        texts = [_FOREIGN.sub(lambda found: rf"{found[0][:-1]}\{found[0][-1]}", text) for text in texts]
        texts[1:-1] = [text or " " for text in texts[1:-1]]  # two code spans that touch would be read as one
        if self.block.starts_line and not (bare and _BLOCK_MARKER.match(passage.sources[0])):
            texts[0] = _BLOCK_MARKER.sub(r"\1\\", texts[0])
        if self.edges:
            _keep_emphasis(passage.markups, self.edges, texts)
        for index, markup in enumerate(passage.markups):
            before, after = texts[index : index + 2]
            if markup.startswith("[") and before.endswith("!"):  # would make an image of a link
                before = before[:-1] + r"\!"
            if markup.endswith("]") and after[:1] in {"(", ":"} - bare:  # would give a reference another target
                after = "\\" + after
            urls = list(_BARE_URL.finditer(markup))
            if urls and urls[0].start() == 0 and before[-1:].isalnum():  # a URL becomes a link only as a word
                before += " "
            if urls and urls[-1].end() == len(markup) and re.match(r"[.,:;!?)]*[^\s.,:;!?)]", after):
                after = " " + after
            texts[index : index + 2] = before, after
        if self.block.is_underlined:  # with a `|`, even an escaped one, some parsers would see a table
            return [text.replace(r"\|", "&#124;") for text in texts]
        return texts


def _begins_a_block(line: str) -> bool:
    """Return whether a line would begin anything but a paragraph."""
    if line[:1].isalpha():
        return False
    return [token.type for token in parse_blocks(without_directives(line), {})[:1]] != ["paragraph_open"]


def _keep_emphasis(markups: list[str], edges: Sequence[_Edges], texts: list[str]) -> None:
    """Move and add spaces, so that CommonMark's rules of flanking still make emphasis of each delimiter."""
    for index, edge in enumerate(edges):
        follows_opener = index > 0 and edge.follows_opener
        precedes_closer = index < len(markups) and edge.precedes_closer
        if (follows_opener or precedes_closer) and not texts[index].strip():
            is_between_words = follows_opener and precedes_closer
            texts[index] = _EMPTY if is_between_words else ""
        if follows_opener and texts[index][:1].isspace():
            texts[index] = texts[index].lstrip()
            texts[index - 1] = texts[index - 1].rstrip() + " " if texts[index - 1] else ""
        if precedes_closer and texts[index][-1:].isspace():
            texts[index] = texts[index].rstrip()
            texts[index + 1] = " " + texts[index + 1].lstrip() if texts[index + 1] else ""

    # Inside a word, only `*` and `~` work, and only beside a letter or a digit.
    for index, markup in enumerate(markups):
        before, after = texts[index : index + 2]
        first = (markup.lstrip(markup[0]) + after)[:1]
        last = (before + markup.rstrip(markup[-1]))[-1:]
        if edges[index].precedes_opener and before[-1:].isalnum() and (markup[0] == "_" or not first.isalnum()):
            texts[index] += " "
        if edges[index + 1].follows_closer and after[:1].isalnum() and (markup[-1] == "_" or not last.isalnum()):
            texts[index + 1] = " " + after
