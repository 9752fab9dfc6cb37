"""Writes a model as one of transformers' own ("stock") classes, which need none of tercet's code.

Exporting is derived from importing. A stock config is right if importing it gives the model's architecture back.
A stock weight is made by joining the weights that importing would split it into.
"""

import copy
from pathlib import Path

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..architectures.architecture import Architecture, keep_facts
from ..architectures.registry import ARCHITECTURES
from ..configuration.base_config import TercetConfig
from ..configuration.heads import Head, head_of
from ..errors import TercetError
from ..modeling.backbone.sentence_files import write_sentence_files
from ..utils.logging import logger
from .checks import check_same_model, has_segments
from .exporter import Exporter, save_stock_tokenizer
from .mean_pooling import can_move_mean, weights_with_pooler

# The config fields that decide a model's outputs. Biases are not listed, since a missing bias can be exported as zero.
_ARCHITECTURE_FIELDS = (
    *("position_encoding", "norm_placement", "norm_type", "norm_eps", "feed_forward", "hidden_act", "qk_norm"),
    *("global_tokens", "attention_pattern", "num_key_value_heads", "embedding_norm", "scale_embedding"),
    *("type_vocab_size", "task_type_vocab_size", "embedding_size"),
    *("head_dim", "scale_attention", "scale_decoder_outputs"),
)


class TransformersExporter(Exporter):
    def check(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> None:
        _build_stock(model, "meta")

    def write(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, folder: Path) -> None:
        stock = as_stock(model)
        logger.info(f"In transformers, this model is a {type(stock).__name__}.")
        stock.save_pretrained(folder)
        if model.base_model is model:
            write_sentence_files(folder, model.config)
        save_stock_tokenizer(tokenizer, folder, segments=has_segments(stock.config))


def as_stock(model: PreTrainedModel) -> PreTrainedModel:
    """Return a stock model that computes the same function as `model`. The two are compared on a sample."""
    stock = _build_stock(model, "cpu")
    if model.can_generate():
        stock.generation_config = copy.deepcopy(model.generation_config)
    check_same_model(type(stock).__name__, model, stock)
    return stock


def _build_stock(model: PreTrainedModel, device: str) -> PreTrainedModel:
    """Build and fill the stock model. On the meta device, this only checks that every part has its place."""
    head = head_of(type(model))
    if getattr(model, "ngrams", None) is not None:
        cure = " For its encoder alone, add --drop_ngrams. The `parts` in its metrics.json say how well that scores."
        cure = cure if model.config.num_hidden_layers else ""
        raise TercetError(f"No model in transformers can hold this classifier's n-gram part.{cure}")
    config, weights = _config_and_weights(model)
    architecture = _find_architecture(config, head)
    with torch.device(device):
        stock = architecture.build_stock(config, head).eval()
    architecture.export_weights(weights, stock)
    keep_facts(config, stock.config)
    return stock


def _config_and_weights(model: PreTrainedModel) -> tuple[TercetConfig, dict[str, Tensor]]:
    """Return the config and weights to export, with a squared ReLU or a mean vector in a form that stock models have.

    The stock models with rotary positions have gated layers only, and max(x, 0)² = max(x, 0) · x.
    """
    config = copy.deepcopy(model.config)
    weights = model.state_dict()
    if model.base_model is model:
        weights = {f"model.{name}": tensor for name, tensor in weights.items()}
    if (config.feed_forward, config.hidden_act, config.position_encoding) == ("plain", "relu2", "rotary"):
        config.feed_forward = "gated"
        config.hidden_act = "relu"
        weights |= {name.replace(".up_proj.", ".gate_proj."): tensor for name, tensor in weights.items()}
    if can_move_mean(model):
        config.classifier_pooling = "pooler"
        config.num_hidden_layers += 1
        weights = weights_with_pooler(model)
    return config, weights


def _find_architecture(config: TercetConfig, head: Head) -> Architecture:
    """Return an architecture that can hold the model. If none can, say what the nearest one lacks.

    The architecture that the model was imported from is tried first, then the others in the registry's order.
    """
    fields = [*_ARCHITECTURE_FIELDS, *head.config_fields]
    if config.position_encoding == "learned":
        fields.append("position_offset")
    if config.position_encoding == "rotary":
        fields.append("rope_type")

    def differences(architecture: Architecture) -> list[str]:
        imported = architecture.import_config(architecture.export_config(config))
        return [name for name in fields if getattr(config, name, None) != getattr(imported, name, None)]

    candidates = [architecture for architecture in ARCHITECTURES.values() if architecture.family == config.family]
    if config.hidden_size % config.num_attention_heads:
        candidates = [architecture for architecture in candidates if architecture.takes_any_width]
    if not candidates:
        raise TercetError(f"No {config.family} model in transformers has its own head_dim={config.head_dim}.")
    candidates.sort(key=lambda architecture: architecture.model_type != config.stock_model_type)
    nearest = min(candidates, key=lambda architecture: len(differences(architecture)))
    if lacking := ", ".join(f"{name}={getattr(config, name)!r}" for name in differences(nearest)):
        raise TercetError(
            f"No model in transformers has this architecture. The nearest, {nearest.model_type}, lacks {lacking}."
        )
    return nearest
