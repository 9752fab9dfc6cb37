"""Keeps with a classifier what its run measured on held-out rows: which scores to trust, and which texts are familiar.

The measurements hold only for the weights that they were taken with. So the file has a hash of those weights.
"""

import hashlib
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from transformers import PreTrainedModel

from ..configuration.task_facts import ClassifierFacts
from ..errors import TercetError
from ..utils.logging import logger
from .file_names import TRUST_FILE
from .files import find_in_origin

Arrays = dict[str, np.ndarray]

_ATTRIBUTE = "_trust_arrays"
_HASH = "weights_hash"
_HASHED_VALUES = 4096  # of each tensor


def attach_trust(model: PreTrainedModel, arrays: Arrays) -> None:
    """Give a model new measurements. They belong to the weights that it has when it is next saved or used."""
    vars(model)[_ATTRIBUTE] = arrays


def trust_of(model: PreTrainedModel) -> Arrays:
    """Return a model's measurements. Returns nothing if there are none, or if its weights have changed since."""
    if _ATTRIBUTE not in vars(model):
        attach_trust(model, _read(model))
    if not (arrays := vars(model)[_ATTRIBUTE]):
        return {}
    weights_hash = _hash(model)
    return arrays if np.array_equal(arrays.setdefault(_HASH, weights_hash), weights_hash) else {}


def write_trust(model: PreTrainedModel, folder: Path) -> None:
    if arrays := trust_of(model):
        (folder / TRUST_FILE).write_bytes(save({name: one.copy() for name, one in arrays.items()}))


def _read(model: PreTrainedModel) -> Arrays:
    if ClassifierFacts.read(model.config).text_pairs is None:  # not a classifier that tercet trained
        return {}
    try:
        path = find_in_origin(model.name_or_path, TRUST_FILE)
        return load_file(path) if path else {}
    except (TercetError, SafetensorError) as error:
        logger.warning(f"The {TRUST_FILE} of {model.name_or_path} cannot be read, and is not used: {error}")
        return {}


def _hash(model: PreTrainedModel) -> np.ndarray:
    """Hash the start of each tensor. Rounding to bf16 first lets a model that is loaded in bf16 keep its hash."""
    digest = hashlib.sha256()
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.flatten()[:_HASHED_VALUES].cpu().to(torch.bfloat16).view(torch.int16).numpy().tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
