"""Identifies the language of a corpus, and the texts that are in another one."""

import re
from collections import Counter
from collections.abc import Sequence

from ..tokenization.boundaries import has_han, is_chinese

_SAMPLE_TEXTS = 200
_CHARACTERS_PER_TEXT = 200
_MIN_LETTER_BYTES = 40  # about eight English words, or 14 Chinese characters
_SAMPLE_PARTS = 5
_MIN_MAJORITY = 0.5
_MIN_LEAD = 25  # another language must beat the expected one by this much, in log-probability
_LATIN_WORDS = re.compile(r"[a-z]{2,} [a-z]{2,}")
_KANA = re.compile("[\u3040-\u30ff]")


def guess_language(texts: Sequence[str]) -> str | None:
    """Return the ISO 639-1 code of the texts' language, or None if they are too short or not clearly one language."""
    sample = [text[:_CHARACTERS_PER_TEXT] for text in texts[:: 1 + len(texts) // _SAMPLE_TEXTS] if text.strip()]
    characters = "".join(sample)
    letters = "".join(filter(str.isalpha, characters))
    if len(letters.encode()) < _MIN_LETTER_BYTES or len(letters) < sum(map(str.isdecimal, characters)):
        return None

    from py3langid import classify

    # The library names a language for any text, even for random letters. So nearly all parts must get one answer.
    parts = [" ".join(sample[start::_SAMPLE_PARTS]) for start in range(min(_SAMPLE_PARTS, len(sample)))]
    guesses = [classify(part)[0] for part in parts]
    if not _KANA.search(characters):  # the library takes some Chinese for Japanese, which is never without kana
        guesses = ["zh" if guess == "ja" else guess for guess in guesses]
    language, votes = Counter(guesses).most_common(1)[0]
    return language if votes >= 0.8 * len(parts) else None


def main_language(texts: Sequence[str]) -> str | None:
    """Return the language of most texts, in a corpus that may have many in other languages."""
    sample = texts[:: 1 + len(texts) // _SAMPLE_TEXTS]
    votes = Counter(guess_language([text]) for text in sample if len(text.encode()) >= 1.5 * _MIN_LETTER_BYTES)
    for language, count in votes.most_common(1):
        if language and count > _MIN_MAJORITY * max(votes.total(), len(sample) / 2):
            return language
    return guess_language(texts)  # short texts can be identified only together


def is_other_language(text: str, language: str | None) -> bool:
    """Return whether a text is clearly not in `language`. A few words are usually not enough to tell."""
    if language is None or not any(map(str.isalpha, text)):
        return False
    if language in ("zh", "ja"):
        if has_han(text) or _KANA.search(text):
            return language == "zh" and len(_KANA.findall(text)) > len(text) / 4
        if _LATIN_WORDS.search(text):
            return True
    elif is_chinese([text]) and not any(letter.isascii() for letter in filter(str.isalpha, text)):
        return True

    from py3langid import classify, rank

    text = text[:_CHARACTERS_PER_TEXT]
    best, score = classify(text)
    return best != language and score - dict(rank(text))[language] > _MIN_LEAD
