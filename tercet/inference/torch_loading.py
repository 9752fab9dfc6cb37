"""Loads a model in torch, with the tokenizer that `predict` or `embed` reads its texts with."""

import copy

from ..architectures.loading import load
from ..architectures.stored_model import StoredModel
from ..errors import TercetError
from ..hub.download import ModelArgument, TokenizerArgument, resolve_tokenizer
from ..modeling.backbone.pretrained import TercetPreTrainedModel
from ..modeling.models.bert import TercetBertModel
from ..tasks.embedding.vectors import check_can_embed
from ..tasks.registry import task_of_model
from ..tasks.torch_engine import TorchEngine
from ..tasks.trained import task_for_model
from ..utils.devices import chosen_device
from .published_encoder import normalized_if_published


def load_to_predict(model: ModelArgument, tokenizer: TokenizerArgument) -> TorchEngine:
    """Load a model with its head. Refuses a model whose task has no predictor."""
    loaded, tokenizer = load(model, tokenizer=tokenizer)
    if (spec := task_of_model(loaded)) is None or not spec.predictor_class:
        cure = "Use translate, generate or fill-mask." if spec else "Train it on a task first."
        raise TercetError(f"A {type(loaded).__name__} has no labels to predict. {cure}")
    processor = task_for_model(loaded, {}).bind(tokenizer, loaded.config, loaded.config.input_length)
    return TorchEngine(loaded, processor.tokenizer)


def load_to_embed(model: ModelArgument, tokenizer: TokenizerArgument) -> TorchEngine:
    """Load the encoder of a model without its head. A loaded model of tercet's is used as it is."""
    if isinstance(model, TercetPreTrainedModel):
        check_can_embed(model.config)
        return TorchEngine(model.base_model, resolve_tokenizer(model, tokenizer))
    stored = StoredModel.of(model)
    check_can_embed(stored.config)
    config = copy.copy(stored.config)
    config.classifier_pooling = "cls"  # which needs no pooler: many checkpoints have none
    encoder = stored.build(TercetBertModel, config).to(chosen_device())
    return TorchEngine(encoder, normalized_if_published(model, encoder, resolve_tokenizer(model, tokenizer)))
