"""The files of a model, from a folder or from the Hub. None of its code is run."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import normalizers
from torch import Tensor
from transformers import AutoTokenizer, PreTrainedTokenizerBase
from transformers.utils import cached_file, logging

from ..errors import TercetError


def find_file(name: str, filename: str) -> Path | None:
    """The file's place on this machine, downloaded if need be; None if the model has no such file."""
    if Path(name).is_dir():
        return Path(name, filename) if Path(name, filename).is_file() else None
    try:
        found = cached_file(name, filename, _raise_exceptions_for_missing_entries=False)
    except (OSError, ValueError) as error:
        raise TercetError(f"{name} is neither a folder nor a model that can be fetched from the Hub.") from error
    return Path(found) if found else None


def read_json_file(name: str, filename: str) -> dict[str, Any] | None:
    if (path := find_file(name, filename)) is None:
        return None
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise TercetError(f"The {filename} of {name} is damaged: {error}.") from error


def read_log(path: Path) -> list[dict[str, Any]]:
    """The lines of a log. A run that was killed may have left half of one."""
    records = []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError):
            records.append(json.loads(line))
    return [record for record in records if isinstance(record, dict) and "step" in record]


def read_weights(name: str) -> dict[str, Tensor]:
    for filename in ("model.safetensors", "pytorch_model.bin"):
        if path := find_file(name, filename):
            return _read_shard(path)
        if index := read_json_file(name, filename + ".index.json"):
            weights: dict[str, Tensor] = {}
            for shard in sorted(set(index["weight_map"].values())):
                if (path := find_file(name, shard)) is None:
                    raise TercetError(f"{name} lacks {shard}, which holds part of its weights.")
                weights |= _read_shard(path)
            return weights
    raise TercetError(f"{name} has no weights: neither model.safetensors nor pytorch_model.bin.")


def _read_shard(path: Path) -> dict[str, Tensor]:
    try:
        return torch.load(path, "cpu", weights_only=True) if path.suffix == ".bin" else load_file(path)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise TercetError(f"{path} is damaged, or holds something other than plain weights.") from error


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Without transformers' table of the weights that it missed or did not expect."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def has_tokenizer(name: str) -> bool:
    """Without these files, transformers would make up an empty tokenizer rather than fail."""
    return any(
        find_file(name, filename) for filename in ("tokenizer.json", "vocab.txt", "vocab.json", "tokenizer.model")
    )


def load_tokenizer(name: str, lowercase: bool = False) -> PreTrainedTokenizerBase:
    if not has_tokenizer(name):
        raise TercetError(f"{name} has no tokenizer.")
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        raise TercetError(f"Cannot load the tokenizer of {name}: {' '.join(str(error).split())[:300]}") from error
    if lowercase:
        normalizer = tokenizer.backend_tokenizer.normalizer if tokenizer.is_fast else None
        if not isinstance(normalizer, normalizers.BertNormalizer):
            raise TercetError(f"--lowercase can change BERT's tokenizers only, and that of {name} is another kind.")
        if not normalizer.lowercase:  # BERT would strip accents along with the case, unless told not to
            normalizer.lowercase, normalizer.strip_accents = True, bool(normalizer.strip_accents)
            tokenizer.do_lower_case, tokenizer.strip_accents = True, normalizer.strip_accents
            tokenizer.init_kwargs |= {"do_lower_case": True, "strip_accents": normalizer.strip_accents}
    return tokenizer
