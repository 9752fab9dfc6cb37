"""Writes the adapter as PEFT stores one, for the base model as its own class names the weights.

So the adapter of a model from the Hub loads into transformers' class of that model, without tercet.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoConfig, PreTrainedModel
from transformers.pytorch_utils import Conv1D

from ...architectures.registry import ARCHITECTURES
from ...architectures.stored_model import read_settings
from ...configuration import heads
from ...errors import TercetError
from ...hub.files import split_revision
from ...hub.upload import ADAPTER_FILES
from ...modeling.backbone.weight_init import build_on_meta
from ...utils.logging import logger
from .adapters import Lora
from .frozen_linear import ADAPTER

_PREFIX = "base_model.model."  # of every name in PEFT's file
_TASK_TYPES = {
    "ForCausalLM": "CAUSAL_LM",
    "ForConditionalGeneration": "SEQ_2_SEQ_LM",
    "ForSequenceClassification": "SEQ_CLS",
    "ForTokenClassification": "TOKEN_CLS",
    "ForQuestionAnswering": "QUESTION_ANS",
}


def write_adapter(
    folder: Path,
    lora: Lora,
    weights: Mapping[str, Tensor],
    token_rows: Mapping[str, Tensor],
    model: PreTrainedModel,
    base: str,
) -> None:
    """Write the adapter into a subfolder of `folder`. `base` is a folder, a Hub name, or "" for a model object."""
    tied = {name: weights[origin] for name, origin in model.all_tied_weights_keys.items() if origin in weights}
    own = {name.removeprefix("model."): weight.detach().cpu() for name, weight in {**weights, **tied}.items()}
    receiver, sources = _receiver(model, base)
    tensors: dict[str, Tensor] = {}
    ranks: dict[str, int] = {}
    tokens: dict[str, list[int]] = {}  # by layer
    own_rows = {name.removeprefix("model."): rows.cpu() for name, rows in token_rows.items()}
    for name, our_names in sources.items():
        layer = name.rpartition(".")[0]
        pieces = [piece.removeprefix("model.") for piece in our_names]
        if pieces and all(piece in own for piece in pieces):
            tensors[name] = torch.cat([own[piece] for piece in pieces])
        elif pieces and pieces[0] in own_rows and name not in receiver.all_tied_weights_keys:
            tensors[f"{layer}.token_adapter.trainable_tokens_delta"] = own_rows[pieces[0]]  # PEFT stores whole rows
            tokens[layer] = list(lora.token_ids)
        elif any(_adapter_name(piece, "A") in own for piece in pieces):
            rows = [len(model.get_parameter(_our_name(model, piece))) for piece in pieces]
            tensors[f"{layer}.lora_A.weight"], tensors[f"{layer}.lora_B.weight"] = _join(own, pieces, rows)
            ranks[layer] = len(tensors[f"{layer}.lora_A.weight"])

    joined = {layer: rank for layer, rank in ranks.items() if rank != lora.rank}
    name, revision = split_revision(base)
    is_on_hub = not Path(base).exists()  # a local path is left out, since the adapter may be uploaded
    config = LoraConfig(
        r=lora.rank,
        lora_alpha=lora.alpha,
        target_modules=list(ranks),
        rank_pattern=joined,
        alpha_pattern={layer: lora.alpha * rank // lora.rank for layer, rank in joined.items()},
        fan_in_fan_out=isinstance(receiver.get_submodule(next(iter(ranks))), Conv1D),
        task_type=_TASK_TYPES.get(heads.head_of(type(model)).suffix),
        base_model_name_or_path=name if is_on_hub else None,
        revision=revision,
        trainable_token_indices=tokens or None,
        inference_mode=True,
    )
    config.target_modules = list(ranks)  # PEFT has made it a set, whose order changes from run to run
    config_file, weights_file = (folder / file for file in ADAPTER_FILES)
    config.save_pretrained(str(config_file.parent))
    save_file({_PREFIX + name: tensor for name, tensor in tensors.items()}, weights_file, {"format": "pt"})


def _receiver(model: PreTrainedModel, base: str) -> tuple[Any, dict[str, list[str]]]:
    """Return the model that the adapter is for, and for each of its weights the names of ours that it holds."""
    settings = read_settings(base) if base else {}
    if architecture := ARCHITECTURES.get(settings.get("model_type", "")):
        try:
            stock_class = architecture.stock_class(heads.head_of(type(model)))
        except TercetError as error:
            logger.warning(f"{error} So the adapter is for the base model as `tercet convert --to tercet` writes it.")
        else:
            stock = build_on_meta(stock_class, AutoConfig.for_model(**settings))
            return stock, {name: architecture.our_names(name) for name in stock.state_dict()}
    return model, {name: [name] for name in model.state_dict()}


def _join(own: Mapping[str, Tensor], pieces: list[str], rows: list[int]) -> tuple[Tensor, Tensor]:
    """Return A and B for a matrix that stacks several of ours, as GPT-2's stacks Q, K and V. The ranks add up."""
    downs = [own[name] for piece in pieces if (name := _adapter_name(piece, "A")) in own]
    ups = [own.get(_adapter_name(piece, "B"), torch.zeros(count, 0)) for piece, count in zip(pieces, rows, strict=True)]
    return torch.cat(downs), torch.block_diag(*ups)


def _adapter_name(weight_name: str, matrix: str) -> str:
    return f"{weight_name.removesuffix('.weight')}.lora_{matrix}.{ADAPTER}.weight"


def _our_name(model: PreTrainedModel, name: str) -> str:
    return name if model.base_model is model else f"model.{name}"
