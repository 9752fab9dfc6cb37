"""Splits text into sentences and pieces, and recognizes Chinese characters."""

import re
from collections.abc import Iterable
from itertools import pairwise

HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_HAN = re.compile(f"[{HAN}]")
_UNSPACED = re.compile(f"[{HAN}\u3000-\u30ff\uff00-\uffef]")  # also kana and full-width punctuation

_CLOSERS = "\"'”’」』）)】》\\]»"
_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "vs", "etc", "Nr", "No", "[A-Za-z]")
_FULL_STOP = "".join(rf"(?<!\b{word})" for word in _ABBREVIATIONS) + r"\."
_SENTENCE_END = re.compile(
    rf"(?:[。！？]+|(?<=[{HAN}])[!?]+|[!?]+(?=[\s{HAN}{_CLOSERS}])|{_FULL_STOP}(?=[{_CLOSERS}]*\s))[{_CLOSERS}]*\s*"
)
_PAUSE = re.compile(r"[，；：、]|[,;:]\s")
_SPACE = re.compile(r"\s")


def has_han(text: str) -> bool:
    return _HAN.search(text) is not None


def is_chinese(texts: Iterable[str]) -> bool:
    """Return whether the texts have more Chinese characters than words in other scripts."""
    han = others = 0
    for text in texts:
        rest, count = _HAN.subn(" ", text)
        han += count
        others += len(re.findall(r"[^\W\d]+", rest))
    return han > others


def is_spaced(text: str) -> bool:
    """Return whether a text is all in scripts that put spaces between words, unlike Chinese and Japanese."""
    return _UNSPACED.search(text) is None


def text_size(text: str) -> int:
    """Measure a text so that its translation has about the same size: a Chinese character counts as three letters."""
    return len(text) + 2 * len(_HAN.findall(text))


def space_between(left: str, right: str) -> str:
    """Return the separator for joining two pieces of text: a space, or nothing next to Chinese."""
    return " " if left and right and is_spaced(left[-1] + right[0]) else ""


def split_sentences(text: str) -> list[str]:
    """Split after Chinese and Western sentence punctuation. Joining the sentences gives `text` again."""
    cuts = [0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]
    return [text[start:end] for start, end in pairwise(cuts) if start < end]


def halve(text: str) -> list[str]:
    """Split near the middle: at a comma if there is one, else at a space, else anywhere."""
    middle = len(text) // 2
    for pattern in (_PAUSE, _SPACE):
        if cuts := [match.end() for match in pattern.finditer(text, middle // 2, middle + middle // 2)]:
            middle = min(cuts, key=lambda cut: abs(cut - len(text) // 2))
            break
    return [text[:middle], text[middle:]]


def bounded_pieces(text: str, size: int) -> list[str]:
    """Cut `text` into pieces of at most `size` characters, preferably at a line break, a `。` or a space."""
    pieces = []
    start = 0
    while len(text) - start > size:
        end = start + size
        cut = text.rfind("\n", start, end) + 1 or text.rfind("。", start, end) + 1 or text.rfind(" ", start, end)
        end = cut if cut > start else end
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]]
