"""Finds what a model's config must record of its training data, so that later inputs are given to it in that form."""

from collections.abc import Sequence
from typing import Any

from ...tokenization.sentences import find_sentences
from ...translation.text.protected_text import Protected, find_protected, has_letters, plain_text_of
from ...translation.text.text_engine import TranslatorFacts
from .dirty_pairs import UsualPair
from .reader import Pair

_MIN_PARAGRAPH_SHARE = 0.25  # of the sources. Corpora of sentences have some with several too.
_MIN_LETTERLESS_SHARE = 0.2
_MIN_PLACEHOLDER_SHARE = 0.01


def facts_to_record(sample: Sequence[Pair]) -> dict[str, Any]:
    """Return the config fields that `TranslatorFacts.from_config` reads."""
    usual = UsualPair.of(sample)
    language = usual.languages[0]
    paragraphs = sum(
        len(find_sentences(pair.source, language or TranslatorFacts.source_language)) > 1 for pair in sample
    )
    return {
        "translation_unit": "paragraph" if paragraphs >= _MIN_PARAGRAPH_SHARE * len(sample) else "sentence",
        "protect_placeholders": not _rewrites_numbers(sample) and (usual.is_translation or not _rewrites_code(sample)),
        "length_ratio": round(usual.length_ratio, 3),
        "source_language": language,
    }


def _rewrites_numbers(sample: Sequence[Pair]) -> bool:
    """Return whether the task is to change texts without letters, such as sums or dates."""
    changed = (pair.source for pair in sample if pair.source != pair.target)
    letterless = sum(not has_letters(plain_text_of(find_protected(source))) for source in changed)
    return letterless >= _MIN_LETTERLESS_SHARE * len(sample)


def _rewrites_code(sample: Sequence[Pair]) -> bool:
    """Return whether the sources have tags, code or addresses that are to be read, and not to be copied."""
    are_copied = []
    for source, target in sample:
        if protected := [part.text for part in find_protected(source) if isinstance(part, Protected)]:
            are_copied.append(all(text in target for text in protected))
    return are_copied.count(False) > max(are_copied.count(True), _MIN_PLACEHOLDER_SHARE * len(sample))
