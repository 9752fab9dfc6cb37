"""Gives a published encoder that is used as it is the tokenizer that a training run would give it."""

import os
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..architectures.stored_model import OUR_CONFIGS, read_settings
from ..configuration.heads import BASE, MASKED_LM, PRETRAINING, head_of
from ..hub.download import ModelArgument, origin_of
from ..storage.own_files import FILE_LIST
from ..tokenization.normalization import lacks_capitals, with_normalization


def normalized_if_published(
    model: ModelArgument, loaded: PreTrainedModel, tokenizer: PreTrainedTokenizerBase
) -> PreTrainedTokenizerBase:
    """Return the tokenizer with the normalization that its vocabulary needs, if `model` is a plain pretrained encoder.

    Any other model keeps the tokenizer that it was trained with: one that tercet wrote, a sentence-transformers model,
    or one with the head of a task. `loaded` is the model that was built from `model`.
    """
    if loaded.config.family != "bert" or loaded.config.sentence_pooling:
        return tokenizer
    if head_of(type(loaded)) not in (BASE, MASKED_LM, PRETRAINING) or _is_from_tercet(model):
        return tokenizer
    return with_normalization(tokenizer, lacks_capitals(tokenizer))


def _is_from_tercet(model: ModelArgument) -> bool:
    origin = origin_of(model)
    model_type = (
        read_settings(origin)["model_type"] if isinstance(model, str | os.PathLike) else model.config.model_type
    )
    is_converted = bool(origin) and Path(origin, FILE_LIST).is_file()
    return model_type in OUR_CONFIGS or is_converted
