"""Identifies the language of a corpus, for the model card."""

import re
from collections import Counter
from collections.abc import Sequence

_SAMPLE_TEXTS = 200
_CHARACTERS_PER_TEXT = 200
_MIN_LETTER_BYTES = 40  # about eight English words, or 14 Chinese characters
_SAMPLE_PARTS = 5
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
