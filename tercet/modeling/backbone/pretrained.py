"""Defines the base class of every model, which initializes the weights."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import initialization as init

from ...configuration.base_config import TercetConfig
from ..layers.position_embeddings import SinusoidalPositions, sinusoids
from .part_files import ModelWithParts


class TercetPreTrainedModel(ModelWithParts):
    config: TercetConfig
    base_model_prefix = "model"
    supports_gradient_checkpointing = True
    _no_split_modules = ["Block"]
    _supports_sdpa = True

    def __init__(self, config: TercetConfig) -> None:
        config.check()
        super().__init__(config)

    def _make_ngrams(self) -> Any:
        """Build a classifier's n-gram part, if the config has one. Only then does a saved folder hold its code."""
        if not self.config.ngram_shape:
            return None
        from .ngram_part import NgramPart

        return NgramPart(self.config.ngram_shape, self.config.num_labels)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear | nn.Embedding):
            # Each module stores its own `init_std`, because this method is never called on a parent without parameters.
            init.normal_(module.weight, std=getattr(module, "init_std", self.config.initializer_range))
            if isinstance(bias := getattr(module, "bias", None), Tensor):
                init.copy_(bias, getattr(module, "init_bias", torch.zeros_like(bias)))
        elif isinstance(module, SinusoidalPositions):
            init.copy_(module.table, sinusoids(*module.table.shape))
        elif reset_parameters := getattr(module, "reset_parameters", None):  # a norm, or a user's part
            with init.guard_torch_init_functions():  # makes `torch.nn.init` skip the weights that were loaded
                reset_parameters()
        elif isinstance(bias := getattr(module, "bias", None), Tensor):
            init.zeros_(bias)
