"""Loads a model and its tokenizer for use, alone or in a pipeline."""

import os
from importlib import import_module
from typing import Any

import transformers
from transformers import Pipeline, PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.heads import HEADS, Head, head_of
from ..hub.download import ModelArgument, TokenizerArgument, fetch_tokenizer, origin_of, resolve_tokenizer, weight_files
from ..hub.files import find_file, is_out_of_reach, pin_revision
from ..utils.devices import chosen_device
from ..utils.logging import without_transformers_bars
from .model_command import at_revision
from .stored_model import OUR_CONFIGS, StoredModel

_WHOLE_TEXT_TASKS = ("text-classification", "sentiment-analysis", "feature-extraction")  # which cut a long text


def load(
    model: ModelArgument, head: Head | None = None, tokenizer: TokenizerArgument = None
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Return one of tercet's models and its tokenizer. For a forecast model, the tokenizer is None.

    Args:
        model: A folder, a Hub name or a loaded model. A loaded tercet model that has `head` is returned as it is.
            Any other model is built anew, on the best device and in evaluation mode.
        head: The head that the model must have. Default: the model's own head.
        tokenizer: A folder, a Hub name or a tokenizer. Default: the tokenizer where the model was loaded from.
    """
    model = at_revision(model, None)
    is_ours = isinstance(model, PreTrainedModel) and model.config.model_type in OUR_CONFIGS
    loaded: PreTrainedModel = model
    if not is_ours or head not in (None, head_of(type(model))):
        stored = StoredModel.of(model)
        loaded = stored.build(stored.model_class(head)).to(chosen_device())
        loaded.name_or_path = loaded.config.name_or_path = origin_of(model)  # transformers never saves this field
    return loaded, resolve_tokenizer(model, tokenizer) if head_of(type(loaded)).takes_text else None


def pipeline(task: str, model: ModelArgument, **options: Any) -> Pipeline:
    """Make a pipeline, as `transformers.pipeline` does, also for three tasks that transformers 5 lacks.

    Args:
        task: `translation`, `summarization`, `question-answering`, or any task of `transformers.pipeline`.
        model: A folder, a Hub name or a loaded model.
        **options: The pipeline's options, such as `tokenizer`, `device` and `batch_size`.

    Returns:
        The pipeline.

    Example:
        >>> translate = tercet.pipeline("translation", "en-zh")
        >>> translate("Where are my keys?")
    """
    model = os.fspath(model) if isinstance(model, os.PathLike) else model
    name = "translation" if task.startswith("translation_") else task  # as in translation_en_to_zh
    head = next((head for head in HEADS if name in head.own_pipelines), None)
    if task in _WHOLE_TEXT_TASKS and "tokenize_kwargs" not in options:
        options.setdefault("truncation", True)
    if head is None:
        if isinstance(model, str) and "cache_dir" not in options.get("model_kwargs", ()):
            model = _cached_folder(model, options.get("revision"), generates=task == "text-generation") or model
        with without_transformers_bars():
            return transformers.pipeline(task, model, **options)
    if isinstance(model, str):
        model, tokenizer = load(model, head, options.pop("tokenizer", None))
    else:  # the pipelines also run stock models and wrapped ones, so the model is used as it is
        tokenizer = resolve_tokenizer(model, options.pop("tokenizer", None))
    module, _, class_name = head.own_pipelines[name].partition(".")
    pipeline_class = getattr(import_module(f"..pipelines.{module}", __package__), class_name)
    return pipeline_class(model=model, tokenizer=tokenizer, task=task, **{"device": model.device, **options})


def _cached_folder(name: str, revision: str | None, generates: bool) -> str | None:
    """Return a Hub model's folder in the cache if the Hub cannot be asked, since transformers would wait for it."""
    if not is_out_of_reach(f"{name}@{revision}" if revision else name):
        return None
    pinned = pin_revision(name, revision)
    fetch_tokenizer(pinned)  # each of these refuses a file that the model may have and the cache lacks
    if generates:
        find_file(pinned, "generation_config.json")
    return str(weight_files(pinned)[0].parent)
