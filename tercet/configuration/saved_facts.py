"""Declares what a task saves about a model in config.json, and the facts that the answering pipeline reads."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True)
class SavedFacts:
    """Each field of a subclass is a key of config.json. Its default is the value for a model that lacks the key."""

    @classmethod
    def read(cls, config: Any) -> Self:
        """Read the facts from a config, or from the dict in its config.json."""
        values = config if isinstance(config, Mapping) else vars(config)
        return cls(**{one.name: values[one.name] for one in fields(cls) if one.name in values})

    def to_fields(self) -> dict[str, Any]:
        """Return the fields for a config. A fact that is None is not recorded."""
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class AnswerFacts(SavedFacts):
    unanswerable_questions: bool = False  # whether the training data had any
    max_windows: int | None = None  # of a context, that are read. 0 and None read all.
    doc_stride: int | None = None  # the tokens that neighbouring windows share. None is a third.
