"""The tasks. A new one is a file here and a line in this table."""

from .answering import Answering
from .classification import Classification
from .language_modeling import LanguageModeling
from .masked_modeling import MaskedModeling
from .tagging import Tagging
from .task import Task
from .translation import Translation

TASKS: dict[str, type[Task]] = {
    "seq2seq": Translation,
    "bert": MaskedModeling,
    "gpt": LanguageModeling,
    "classify": Classification,
    "tag": Tagging,
    "qa": Answering,
}
