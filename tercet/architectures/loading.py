"""Opens a model for use."""

import os
from typing import Any

import torch
import transformers
from transformers import Pipeline, PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.heads import QUESTION_ANSWERING, SEQ2SEQ_LM, Head
from ..errors import TercetError
from ..hub.download import load_tokenizer
from ..pipelines.question_answering import QuestionAnsweringPipeline
from ..pipelines.text_to_text import SummarizationPipeline, TranslationPipeline
from .stored_model import StoredModel

# task: its pipeline, and the head that it needs
_OUR_PIPELINES = {
    "translation": (TranslationPipeline, SEQ2SEQ_LM),
    "summarization": (SummarizationPipeline, SEQ2SEQ_LM),
    "question-answering": (QuestionAnsweringPipeline, QUESTION_ANSWERING),
}


def load(name: str, head: Head | None = None) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """A folder or Hub model, ours or one that we can import, on the best device. `head` ends its class's name."""
    source = StoredModel.open(name)
    model = source.build(source.model_class(head))
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    return model.to(device), None if source.config.family == "forecast" else load_tokenizer(name)


def pipeline(task: str, model: str | os.PathLike[str] | PreTrainedModel, **options: Any) -> Pipeline:
    """`transformers.pipeline`, with `translation`, `summarization` and `question-answering` as well."""
    model = os.fspath(model) if isinstance(model, os.PathLike) else model
    name = "translation" if task.startswith("translation_") else task  # as in translation_en_to_zh
    if name not in _OUR_PIPELINES:
        return transformers.pipeline(task, model, **options)
    kind, head = _OUR_PIPELINES[name]
    if isinstance(model, str):
        model, tokenizer = load(model, head)
        options.setdefault("tokenizer", tokenizer)
    if "tokenizer" not in options:
        raise TercetError("With a model object, pass its tokenizer too.")
    if isinstance(options["tokenizer"], str):
        options["tokenizer"] = load_tokenizer(options["tokenizer"])
    return kind(model=model, task=task, **{"device": model.device, **options})
