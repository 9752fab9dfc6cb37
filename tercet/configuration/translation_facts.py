"""Declares what a translator saves in config.json."""

from dataclasses import dataclass

from .saved_facts import SavedFacts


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
