"""Finds a glossary's terms in a source, and checks that a translation has their translations."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from ..tokenization.boundaries import is_spaced
from .text.protected_text import Found, PartKind, Parts, Protected, split_at, split_texts


class Glossary:
    """Holds the translation of each term. A term in lower case is found in any case, and any other only as it is."""

    def __init__(self, translations: Mapping[str, str]) -> None:
        self.translations = dict(translations)
        self.is_used = False  # whether any term has been found
        self._lengths: dict[str, set[int]] = defaultdict(set)  # of the terms, by their first letter
        for term in translations:
            self._lengths[term[0].lower()].add(len(term))

    def with_terms_fixed(self, parts: Parts) -> Parts:
        """Replace each term in the plain text by its translation, as a protected part."""
        return split_texts(parts, lambda text: split_at(text, self._find(text)))

    def is_followed(self, source: Parts, translation: Parts) -> bool:
        """Return whether a translation has each term's translation, as often as the source has the term."""
        wanted = Counter(term.text for text in source if isinstance(text, str) for _, term in self._find(text))
        texts = [text for text in translation if isinstance(text, str)]
        return all(sum(_count(term, text) for text in texts) >= count for term, count in wanted.items())

    def _find(self, text: str) -> Found:
        """Yield the terms from left to right. If several start at one place, the longest wins."""
        end = 0
        for start, character in enumerate(text if self.translations else ""):
            if start < end or character.lower() not in self._lengths or not _is_edge(text, start):
                continue
            for length in sorted(self._lengths[character.lower()], reverse=True):
                found = text[start : start + length].replace("\u00a0", " ")
                if (translation := self._translate(found)) and _is_edge(text, start + length):
                    self.is_used = True
                    end = start + len(found)
                    yield (start, end), Protected(translation, PartKind.WORD, may_move=True)
                    break

    def _translate(self, found: str) -> str | None:
        if found in self.translations:
            return self.translations[found]
        translation = self.translations.get(found.lower())
        is_capitalized = translation and translation.islower() and found[0].isupper()
        return translation[0].upper() + translation[1:] if translation and is_capitalized else translation


def _is_edge(text: str, position: int) -> bool:
    """Return whether a term may start or end here: not inside a word, in a script that has spaces."""
    around = text[max(0, position - 1) : position + 1]
    return len(around) < 2 or not (around.isalnum() and is_spaced(around))


def _count(term: str, text: str) -> int:
    starts = (start for start in range(len(text)) if text.startswith(term, start))
    return sum(_is_edge(text, start) and _is_edge(text, start + len(term)) for start in starts)
