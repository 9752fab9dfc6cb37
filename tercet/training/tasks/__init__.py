"""The tasks. A new one is a file here and a line in this table, which the command reads before it loads torch."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .task import Task

TASKS = {
    "seq2seq": "translation.Translation",
    "bert": "masked_modeling.MaskedModeling",
    "gpt": "language_modeling.LanguageModeling",
    "classify": "classification.Classification",
    "tag": "tagging.Tagging",
    "qa": "answering.Answering",
    "forecast": "forecasting.Forecasting",
}


def task_class(name: str) -> "type[Task]":
    module, _, kind = TASKS[name].partition(".")
    return getattr(import_module(f".{module}", __name__), kind)
