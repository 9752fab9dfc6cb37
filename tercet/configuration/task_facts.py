"""Declares what a translator, a classifier and a tagger save in config.json."""

from collections.abc import Collection
from dataclasses import dataclass

from .saved_facts import SavedFacts

# An edge inside a word is named by the characters on its two sides. A tagger divides a text at its other edges.
LIKE_EDGES = ("letter|letter", "digit|digit", "sign|sign")


@dataclass(frozen=True)
class TranslationFacts(SavedFacts):
    summarization: bool | None = None
    chinese_script: str | None = None  # to which the Chinese training texts were converted
    translation_unit: str | None = None  # what the model is given at once: a sentence or a paragraph
    protect_placeholders: bool | None = None  # whether placeholders and texts without letters are kept from the model
    length_ratio: float | None = None  # of a usual target to its source
    source_language: str | None = None
    copies_stand_ins: bool | None = None  # whether the model has learnt to copy placeholder tokens
    source_prefix: str | None = None  # put before each source, in training and in use


@dataclass(frozen=True)
class ClassifierFacts(SavedFacts):
    """A classifier that tercet did not train has neither of these."""

    text_pairs: bool | None = None
    tercet_long_texts: str | None = None  # the value of --long_texts in training


@dataclass(frozen=True)
class TaggerFacts(SavedFacts):
    tercet_entity_edges: Collection[str] = ()
