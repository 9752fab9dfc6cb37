"""Opens the pretrained model that adapters are added to, and keeps its matrices in the type that they are stored in."""

import re
import zlib
from collections import Counter
from dataclasses import replace

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...architectures.stored_model import StoredModel
from ...errors import TercetError
from ...options.groups import ModelOptions
from ...utils.hub_files import NoSuchModel, pin_revision
from ..starting_point import StartingPoint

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
