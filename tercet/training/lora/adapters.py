"""Adds PEFT's LoRA layers to a model, says which weights learn, and merges the adapters in the end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...architectures.stored_model import StoredModel
from ...errors import TercetError
from ...modeling.backbone.block import Block
from .frozen_linear import ADAPTER, FrozenLinear, FusedLoraLinear, use_frozen_linears
from .token_rows import add_rows

_DEFAULT_ALPHA = 32  # as in TRL


@dataclass(frozen=True)
class Lora:
    rank: int
    alpha: int
    targets: tuple[str, ...]  # the ends of the names of the layers that get an adapter
    trained_whole: frozenset[str] = frozenset()  # the weights that learn without an adapter, such as a new head
    token_ids: tuple[int, ...] = ()  # the tokens whose rows learn in the frozen embedding and output layer

    @classmethod
    def for_model(cls, model: PreTrainedModel, rank: int, alpha: int | None, targets: Sequence[str] | None) -> "Lora":
        """Fill in the defaults, and refuse a target that `model` lacks. The model may be on the meta device."""
        paths = {
            name for block in _blocks(model) for name, module in block.named_modules() if isinstance(module, nn.Linear)
        }
        names = sorted({path.rpartition(".")[2] for path in paths})
        if not targets or list(targets) == ["all-linear"]:  # PEFT's word for every linear layer of the blocks
            targets = names
        for target in targets:
            if target not in names and target not in paths:
                raise TercetError(
                    f"--lora_target_modules names {target!r}, which is no linear layer of this model's blocks. "
                    f"Choose among {', '.join(names)}. tercet uses these names for every architecture."
                )
        return cls(rank, alpha or _DEFAULT_ALPHA, tuple(targets))

    def add_to(self, model: PreTrainedModel) -> PreTrainedModel:
        """Give `model` its adapters, and freeze its other weights. The model keeps its class."""
        learning = {name for name, weight in model.named_parameters() if weight.requires_grad} & self.trained_whole
        in_blocks = [
            name for name, module in model.named_modules() if isinstance(module, nn.Linear) and ".layers." in f".{name}"
        ]
        targets = [name for name in in_blocks if name.endswith(tuple(f".{target}" for target in self.targets))]
        inject_adapter_in_model(LoraConfig(r=self.rank, lora_alpha=self.alpha, target_modules=targets), model)
        for name in learning:
            model.get_parameter(name).requires_grad_(True)
        use_frozen_linears(_blocks(model))
        if self.token_ids:
            add_rows(model, self.token_ids)
        return model

    def weights_of(self, model: PreTrainedModel) -> dict[str, Tensor]:
        """Return the weights that the base model does not hold: the adapters, and those that are trained whole."""
        named = model.named_parameters()
        return {name: weight for name, weight in named if ".lora_" in name or name in self.trained_whole}


def weights_to_train_whole(model: PreTrainedModel, base: StoredModel, has_new_tokens: bool) -> frozenset[str]:
    """Name the weights that no adapter can train: new ones, resized ones, and a head for labels or values."""
    stored = {name.removeprefix("model."): weight.shape for name, weight in base.weights.items()}
    output_layer = model.get_output_embeddings()
    modules: list[Any] = [model.get_input_embeddings(), output_layer] if has_new_tokens else []
    if model.config.family == "forecast":
        modules = [model.head, model.lags_head]
    elif output_layer is None and model.base_model is not model:
        modules += [child for child in model.children() if child is not model.base_model]
        modules.append(getattr(model.base_model, "pooler", None))
    chosen = set(nn.ModuleList(filter(None, modules)).parameters())
    return frozenset(
        name
        for name, weight in model.named_parameters()
        if weight in chosen or stored.get(name.removeprefix("model.")) != weight.shape
    )


@torch.no_grad()
def merge_adapters(model: PreTrainedModel, dtype: torch.dtype) -> None:
    """Replace each adapted matrix W by W + (α / r)·B·A, and round every weight to what `dtype` can hold."""
    generator = torch.Generator().manual_seed(0)
    for name, module in list(model.named_modules()):
        if isinstance(module, FusedLoraLinear):
            linear: Any = module.get_base_layer()
            merged = linear.weight + module.get_delta_weight(ADAPTER)
            linear.weight.data = round_without_bias(merged, dtype, generator).to(linear.weight.dtype)
            linear.__class__ = FrozenLinear
            linear._forward_pre_hooks, linear._forward_hooks = module._forward_pre_hooks, module._forward_hooks
            model.set_submodule(name, linear)
    del model.peft_config
    for weight in model.parameters():
        if weight.dtype != dtype:
            weight.data = round_without_bias(weight.data, dtype, generator).to(weight.dtype)


def round_without_bias(values: Tensor, dtype: torch.dtype, generator: torch.Generator) -> Tensor:
    """Round each value up or down at random, so that it is right on average (stochastic rounding).

    An adapter's change to a weight is often less than half a step of bf16. Rounding to the nearest would undo it.
    """
    nearest = values.to(dtype)
    if torch.equal(nearest.float(), values):
        return nearest
    error = values - nearest
    other = nearest.nextafter(error.sign().to(dtype) * torch.finfo(dtype).max)
    draws = torch.rand(values.shape, generator=generator).to(values.device)
    return torch.where(draws * (other - nearest).abs() < error.abs(), other, nearest)


def _blocks(model: PreTrainedModel) -> nn.ModuleList:
    return nn.ModuleList(module for module in model.modules() if isinstance(module, Block))
