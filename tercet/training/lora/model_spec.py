"""Builds and saves the model of a LoRA run. The base model's matrices keep the type that they are stored in."""

import copy
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...architectures.stored_model import StoredModel
from ...configuration.base_config import TercetConfig
from ...errors import TercetError
from ...hub.download import TRAINED_WEIGHTS, read_json_file
from ...hub.files import NoSuchModel, pin_revision
from ...modeling.backbone.weight_init import build_on_meta
from ...options.groups import ModelOptions
from ...utils.logging import logger
from ..setup.model import ModelSpec
from ..setup.starting_point import StartingPoint
from .adapter_folder import write_adapter
from .adapters import Lora, merge_adapters, weights_to_train_whole
from .shared_tokens import share_tokens
from .token_rows import merge_rows

_HALF_TYPES = (torch.bfloat16, torch.float16)
_BLOCK_MATRIX = re.compile(r"(^|\.)layers\.\d+\.\w+\.(q|k|v|o|gate|up|down)_proj\.weight$")


def open_base_model(options: ModelOptions, start: StartingPoint) -> StoredModel:
    """Read the pretrained model, also when a run resumes: a checkpoint does not hold the frozen weights."""
    if start.objects.model is not None and start.is_pretrained:
        return StoredModel.from_model(start.objects.model)
    if options.model_name_or_path is None and start.is_checkpoint:
        raise TercetError("That run was given its model in Python. Pass the same model again, as model=.")
    if options.model_name_or_path is None:
        raise TercetError("--lora_r needs a pretrained model. Save this model, and load it from its folder.")
    try:
        return StoredModel.open(pin_revision(options.model_name_or_path, options.revision))
    except NoSuchModel as error:
        raise TercetError(
            f"A LoRA checkpoint needs its base model. {error} If it has moved, give it as --model_name_or_path."
        ) from error


def checksum_of(stored: StoredModel) -> int:
    """Return a checksum of the weights. It does not depend on the files that hold them."""
    checksum = 0
    for name in sorted(stored.weights):
        checksum = zlib.crc32(stored.weights[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def dtype_of(stored: StoredModel) -> torch.dtype:
    """Return bf16 or fp16 if most weights are stored in that type, and else fp32."""
    sizes: Counter[torch.dtype] = Counter()
    for weight in stored.weights.values():
        sizes[weight.dtype] += weight.numel()
    dtype, _ = sizes.most_common(1)[0]
    return dtype if dtype in _HALF_TYPES else torch.float32


def without_half_matrices(stored: StoredModel) -> StoredModel:
    """Replace the blocks' 16-bit matrices by empty ones, so that building the model makes no fp32 copy of them.

    An empty tensor takes no memory until it is written. `put_half_matrices` gives the model the real ones.
    """
    empty = {name: torch.empty(matrix.shape) for name, matrix in _half_matrices(stored).items()}
    return replace(stored, weights=stored.weights | empty)


def put_half_matrices(stored: StoredModel, model: PreTrainedModel) -> None:
    matrices = {name.removeprefix("model."): matrix for name, matrix in _half_matrices(stored).items()}
    for name, module in model.named_modules():
        matrix = matrices.get(name.removeprefix("model.").removesuffix(".base_layer") + ".weight")
        if matrix is not None and isinstance(module, nn.Linear):
            module.weight.data = matrix.contiguous()


def _half_matrices(stored: StoredModel) -> dict[str, Tensor]:
    """Return the matrices that stay in 16 bits. A forecaster and a user's own feed-forward part need fp32."""
    if stored.config.family == "forecast" or stored.config.feed_forward not in ("plain", "gated"):
        return {}
    weights = stored.weights.items()
    return {name: weight for name, weight in weights if weight.dtype in _HALF_TYPES and _BLOCK_MATRIX.search(name)}


@dataclass(frozen=True)
class LoraSpec(ModelSpec):
    lora: Lora
    base: StoredModel
    base_checksum: int
    shares_tokens: bool  # not in compiled blocks, which would be compiled again for each batch
    adapter: dict[str, Tensor] = field(default_factory=dict)  # the trained weights, once the model is merged
    rows: dict[str, Tensor] = field(default_factory=dict)  # the same for the rows of `lora.token_ids`

    @classmethod
    def of(
        cls,
        spec: ModelSpec,
        adds_tokens: bool,
        is_compiled: bool,
        untrained_tokens: Callable[[PreTrainedTokenizerBase, TercetConfig], list[int]] | None,
        tokenizer: PreTrainedTokenizerBase | None,
    ) -> Self:
        """Open the base model and choose the adapters. Refuses to resume on a base model that has changed."""
        options = spec.options
        assert options.lora_r
        base = open_base_model(options, spec.start)
        checksum = checksum_of(base)
        if spec.start.is_checkpoint:
            _check_base_model(Path(str(spec.start.location)), base, checksum)
        config = copy.deepcopy(spec.config)
        config.vocab_size = max(config.vocab_size, spec.vocabulary)
        empty = build_on_meta(spec.model_class, config)
        lora = Lora.for_model(empty, options.lora_r, options.lora_alpha, options.lora_target_modules)
        lora = replace(lora, trained_whole=weights_to_train_whole(empty, base, adds_tokens))
        if spec.start.is_checkpoint:
            token_ids = json.loads(_metadata(Path(str(spec.start.location))).get("token_ids", "[]"))
            lora = replace(lora, token_ids=tuple(token_ids))
        elif untrained_tokens and tokenizer is not None and "model.embed_tokens.weight" not in lora.trained_whole:
            lora = replace(lora, token_ids=tuple(untrained_tokens(tokenizer, base.config)))
        options = replace(options, lora_alpha=lora.alpha)
        shared: dict[str, Any] = vars(spec) | {"options": options}
        return cls(**shared, lora=lora, base=base, base_checksum=checksum, shares_tokens=not is_compiled)

    def _load(self) -> PreTrainedModel:
        """Build the model from the base model's weights. A model object of the user's stays as it is."""
        stored = self._adapted(without_half_matrices(self.base))
        config = copy.deepcopy(self.config)
        if self.start.is_checkpoint:
            config.vocab_size = stored.config.vocab_size  # `build` adds the new tokens again
            settings = read_json_file(str(self.start.location), "generation_config.json")
            stored = replace(stored, generation_settings=settings)
        return stored.build(self.model_class, config, new_head=True)

    @torch.no_grad()
    def _complete(self, model: PreTrainedModel) -> None:
        size = model.num_parameters()
        self.lora.add_to(model)
        put_half_matrices(self.base, model)
        if self.shares_tokens:
            share_tokens(model)
        weights = self.changing_weights(model)
        if self.start.is_checkpoint:
            stored = self.read_checkpoint(Path(str(self.start.location)))
            for name, weight in weights.items():
                weight.copy_(stored[name])
        trained = sum(weight.numel() for weight in weights.values())
        logger.info(f"LoRA of rank {self.lora.rank}: {trained:,} weights learn, {trained / size:.1%} of the model's.")

    def build_empty(self, config: TercetConfig) -> PreTrainedModel:
        return self.lora.add_to(self.model_class(config))

    def count_parameters(self, model: PreTrainedModel) -> int:
        return sum(weight.numel() for name, weight in model.named_parameters() if ".lora_" not in name)

    def changing_weights(self, model: PreTrainedModel) -> dict[str, Tensor]:
        return self.lora.weights_of(model)

    def save_checkpoint(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, folder: Path) -> None:
        """Save all but the frozen weights, of which only a checksum is kept."""
        metadata = {"base": str(self.base_checksum), "token_ids": json.dumps(self.lora.token_ids)}
        save_file(self.changing_weights(model), folder / TRAINED_WEIGHTS, metadata)
        model.config.save_pretrained(folder)
        if model.can_generate():
            model.generation_config.save_pretrained(folder)
        if tokenizer is not None:
            tokenizer.save_pretrained(folder)

    def read_checkpoint(self, folder: Path) -> dict[str, Tensor]:
        return load_file(folder / TRAINED_WEIGHTS)

    def finish(self, model: PreTrainedModel) -> Self:
        adapter = {name: weight.detach() for name, weight in self.changing_weights(model).items()}
        rows = merge_rows(model)
        merge_adapters(model, dtype_of(self.base))
        return replace(self, adapter=adapter, rows=rows)

    @property
    def rounds_weights(self) -> bool:
        return dtype_of(self.base) != torch.float32

    def save(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, folder: Path) -> None:
        """Save the merged model in the type of the base model's weights, and the adapter beside it."""
        values = {weight: weight.data for weight in model.parameters()}
        dtype = dtype_of(self.base)
        try:
            for weight in values:
                weight.data = weight.data.to(dtype)
            super().save(model, tokenizer, folder)
        finally:
            for weight, value in values.items():
                weight.data = value
        base = "" if self.start.objects.model else self.base.name
        write_adapter(folder, self.lora, self.adapter, self.rows, model, base)


def _check_base_model(checkpoint: Path, base: StoredModel, checksum: int) -> None:
    if _metadata(checkpoint)["base"] != str(checksum):
        raise TercetError(
            f"The weights of {base.name} are not those that {checkpoint} was trained on. "
            "A LoRA checkpoint holds only the adapters, so give that same model as --model_name_or_path."
        )


def _metadata(checkpoint: Path) -> dict[str, str]:
    with safe_open(checkpoint / TRAINED_WEIGHTS, "pt") as file:
        return file.metadata()
