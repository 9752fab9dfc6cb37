"""Reads the config, the weights and the tokenizer of a model, from a folder or the Hub. Its own code is never run."""

import json
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoTokenizer, BertTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES, tokenizer_class_from_name
from transformers.utils import logging

from ..errors import TercetError
from ..tokenization.special_tokens import for_generator
from ..utils.logging import without_transformers_bars
from .file_names import TOKENIZER_SETTINGS
from .files import find_file, pin_revision, split_revision
from .offline import Snapshot

# What the public functions accept: a folder, a Hub name or the loaded object.
ModelArgument: TypeAlias = str | os.PathLike[str] | PreTrainedModel
TokenizerArgument: TypeAlias = str | os.PathLike[str] | PreTrainedTokenizerBase | None

TRAINED_WEIGHTS = "trained.safetensors"  # what a LoRA checkpoint holds in place of model.safetensors
GENERATOR_TYPES = ("gpt2", "bart")  # many Chinese ones were published with BERT's tokenizer
_VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "tokenizer.model", "spiece.model")


def read_json_file(name: str, filename: str) -> dict[str, Any] | None:
    """Read one of a model's JSON files. Returns None if there is no such file."""
    if (path := find_file(name, filename)) is None:
        return None
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise TercetError(f"The {filename} of {name} is damaged: {error}.") from error


def read_log(path: Path) -> list[dict[str, Any]]:
    """Read the records of a training log. Broken lines are skipped, since a killed run may leave half a line."""
    if not path.is_file():
        return []
    records = []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):
            records.append(json.loads(line))
    return [record for record in records if isinstance(record, dict) and "step" in record]


def read_weights(name: str) -> dict[str, Tensor]:
    """Read all weights of a model, from one file or from shards."""
    return {key: tensor for path in weight_files(name) for key, tensor in _read_shard(path).items()}


def weight_files(name: str) -> list[Path]:
    """Return the local paths of a model's weights, downloading them if needed. Safetensors files are preferred."""
    name = pin_revision(name)
    for filename in ("model.safetensors", "pytorch_model.bin"):
        if path := find_file(name, filename):
            return [path]
        if index := read_json_file(name, filename + ".index.json"):
            paths = []
            for shard in sorted(set(index["weight_map"].values())):
                if (path := find_file(name, shard)) is None:
                    raise TercetError(f"{name} lacks {shard}, which holds some of its weights.")
                paths.append(path)
            return paths
    if Path(name, TRAINED_WEIGHTS).is_file():
        raise TercetError(
            f"{name} is a LoRA checkpoint, which lacks the frozen weights. The whole model is in the run's output "
            "folder once the run has ended. To end it, go on with --resume_from_checkpoint latest."
        )
    raise TercetError(f"{name} has no weights: neither model.safetensors nor pytorch_model.bin.")


def _read_shard(path: Path) -> dict[str, Tensor]:
    try:
        return torch.load(path, "cpu", weights_only=True) if path.suffix == ".bin" else load_file(path)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise TercetError(f"{path} is damaged, or holds something other than plain weights.") from error


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Hide transformers' progress bars, and its table of missing and unexpected weights."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        with without_transformers_bars():
            yield
    finally:
        logging.set_verbosity(verbosity)


def has_tokenizer(name: str) -> bool:
    """Return whether a model has a vocabulary file. Without one, transformers silently makes an empty tokenizer."""
    return any(find_file(name, filename) for filename in _VOCABULARY_FILES)


def load_tokenizer(name: str) -> PreTrainedTokenizerBase:
    """Load the tokenizer of a folder or a Hub model."""
    pinned = pin_revision(name)
    if not has_tokenizer(pinned):
        raise TercetError(f"{name} has no tokenizer.")
    fetch_tokenizer(pinned)
    location, revision = split_revision(pinned)
    config, tokenizer_config = (read_json_file(pinned, file) or {} for file in ("config.json", "tokenizer_config.json"))
    if not config and (settings := find_file(pinned, "tokenizer_config.json")):
        location = str(settings.parent)  # by its Hub name, transformers would insist on a config.json
    is_borrowed = is_generator_with_bert_tokenizer(pinned, config, tokenizer_config)
    kind = BertTokenizer if is_borrowed else AutoTokenizer
    try:
        tokenizer = kind.from_pretrained(location, revision=revision, trust_remote_code=False, local_files_only=True)
    except (OSError, ValueError, ImportError) as error:
        raise TercetError(f"Cannot load the tokenizer of {name}: {' '.join(str(error).split())[:300]}") from error
    return for_generator(tokenizer, config["model_type"]) if is_borrowed else tokenizer


def is_generator_with_bert_tokenizer(name: str, config: dict[str, Any], tokenizer_config: dict[str, Any]) -> bool:
    """Return whether a stock GPT-2 or BART names BERT's tokenizer, or names none and has BERT's vocabulary file."""
    if config.get("model_type") not in GENERATOR_TYPES:
        return False
    if any(class_name.endswith("Classification") for class_name in config.get("architectures") or ()):
        return False  # a classifier has learnt to read the closing `[SEP]`
    if class_name := tokenizer_config.get("tokenizer_class") or config.get("tokenizer_class"):
        return class_name.startswith("Bert")
    return find_file(name, "vocab.txt") is not None and find_file(name, "vocab.json") is None


def fetch_tokenizer(name: str) -> None:
    """Download every file of a tokenizer, so that transformers need not ask the Hub.

    transformers would wait for a silent Hub, and would then do without a file such as the chat template.
    """
    found = {filename: find_file(name, filename) for filename in TOKENIZER_SETTINGS}
    if Path(name).exists() or not (snapshot := Snapshot.find(*split_revision(name))):
        return
    wanted = [file for file in snapshot.files() or () if file.startswith("additional_chat_templates/")]
    if found["tokenizer.json"] is None:
        wanted += _vocabulary_files(name)
    for filename in wanted:
        find_file(name, filename)


def _vocabulary_files(name: str) -> list[str]:
    """Return the files that a model's tokenizer is built from where there is no tokenizer.json."""
    config = read_json_file(name, "config.json") or {}
    settings = config | (read_json_file(name, "tokenizer_config.json") or {})
    class_name = settings.get("tokenizer_class") or TOKENIZER_MAPPING_NAMES.get(config.get("model_type", ""))
    kind = tokenizer_class_from_name(class_name.removesuffix("Fast")) if class_name else None
    return list(getattr(kind, "vocab_files_names", {}).values()) or list(_VOCABULARY_FILES)


def check_model_object(model: object) -> None:
    """Refuse an object that is not a transformers model, such as a wrapper around one."""
    if not isinstance(model, PreTrainedModel):
        raise TercetError(
            f"The model must be a folder, a Hub name or a loaded model, not a {type(model).__name__}. "
            "For a PEFT model, pass model.merge_and_unload()."
        )


def origin_of(model: ModelArgument) -> str:
    """Return the folder or Hub name that `model` is or was loaded from. Returns "" for a model made in memory."""
    return os.fspath(model) if isinstance(model, str | os.PathLike) else getattr(model, "name_or_path", "")


def resolve_tokenizer(model: ModelArgument, tokenizer: TokenizerArgument) -> PreTrainedTokenizerBase:
    """Return the given tokenizer, loading it if needed. Without one, load the tokenizer from the model's origin."""
    if tokenizer is not None:
        return load_tokenizer(os.fspath(tokenizer)) if isinstance(tokenizer, str | os.PathLike) else tokenizer
    origin = origin_of(model)
    if isinstance(model, str | os.PathLike):
        return load_tokenizer(origin)
    cure = "With this model object, pass its tokenizer too, as tokenizer=."
    if not origin:
        raise TercetError(f"The model was not loaded from a folder or from the Hub. {cure}")
    try:
        return load_tokenizer(origin)
    except TercetError as error:
        raise TercetError(f"{error} {cure}") from error
