"""A guess at the language of some texts, for a model card. Where the signs are weak, there is none."""

import re
from collections import Counter
from collections.abc import Sequence

from ...tokenization.boundaries import is_chinese

_SCRIPTS = {"ja": "[\u3040-\u30ff]", "ko": "[\uac00-\ud7af]"}
_COMMON_WORDS = {
    "en": {"the", "and", "of", "is", "to", "you", "that", "with", "it"},
    "de": {"der", "und", "das", "ist", "ein", "eine", "einem", "mit", "nicht", "auf"},
    "fr": {"les", "et", "est", "une", "dans", "pas", "du", "avec", "je"},
    "es": {"el", "los", "las", "y", "por", "del", "como"},
}


def guess_language(texts: Sequence[str]) -> str | None:
    text = " ".join(text[:500] for text in texts[:: 1 + len(texts) // 500]).lower()
    for language, script in _SCRIPTS.items():
        if len(re.findall(script, text)) > len(text) / 10:
            return language
    if is_chinese([text]):
        return "zh"
    words = Counter(re.findall(r"\w+", text))
    counts = Counter({language: sum(words[word] for word in common) for language, common in _COMMON_WORDS.items()})
    (language, most), (_, second) = counts.most_common(2)
    return language if most > max(words.total() / 20, 3 * second) else None
