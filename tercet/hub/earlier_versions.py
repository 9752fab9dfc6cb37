"""Decides whether an upload may replace the model in a repository, and which of that model's files must go.

A model is an earlier version of another if it has the same head, and its weights are ones that the other's folder
holds, held before, or was trained from. Weights are known by their SHA-256, which the Hub lists for each large file.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import HfApi
from huggingface_hub.errors import RevisionNotFoundError
from huggingface_hub.hf_api import RepoFile

from ..errors import TercetError
from .file_names import TOKENIZER_FILES, TRUST_FILE, WEIGHT_FILES, matches
from .files import split_revision

_EARLIER_WEIGHTS = ".tercet_earlier_weights"  # in a model's folder: the hashes of the weights that it held before
_ANY_WEIGHTS = ("*.safetensors", "*.bin", "*.h5", "*.msgpack", "*.ot", "*.onnx", "*.gguf", "*.pt", "*.pth", "*.ckpt")
# Some library would load each of these with a new model, or in its place.
_LOADED_FILES = (
    *("model.safetensors*", "model-*.safetensors", "model.*.safetensors", "model.*.index.*json"),
    *("generation_config.json", "tercet_*.py", TRUST_FILE),
    *("pytorch_model*", "tf_model*", "flax_model*", "rust_model.ot", "model.bin", "*.gguf", "model*.onnx*"),
    *("onnx/*", "openvino/*", "adapter_config.json", "adapter_model.*", "adapter/adapter_*"),
    *("modules.json", "sentence_*_config.json", "config_sentence_transformers.json", "?_Pooling/*", "?_Dense/*"),
)
_LOADED_TOKENIZER_FILES = (
    *TOKENIZER_FILES,
    *("tekken.json", "chat_template.json", "additional_chat_templates/*", "spiece.model", "sentencepiece.bpe.model"),
)


def weights_ever_in(folder: Path) -> set[str]:
    """Return the hashes of the weights that a folder holds, and of those that it held before."""
    hashes = {_hash(path) for pattern in WEIGHT_FILES for path in folder.glob(pattern) if path.is_file()}
    with suppress(OSError):
        hashes.update((folder / _EARLIER_WEIGHTS).read_text("utf-8", errors="replace").split())
    return hashes


def uploaded_weights(model: object) -> set[str]:
    """Return the model object's own record of the weights that it has uploaded, which are its earlier versions."""
    return vars(model).setdefault("_uploaded_weights", set())


def note_earlier_weights(folder: Path, new: Path) -> None:
    """Record in `new` the weights of the `folder` that it is about to replace."""
    if hashes := weights_ever_in(folder):
        (new / _EARLIER_WEIGHTS).write_text("".join(f"{one}\n" for one in sorted(hashes)))


def with_its_start(origin: str) -> list[str]:
    """Return a model's folder or Hub name, with the model that its run started from, if there is one."""
    with suppress(OSError, yaml.YAMLError, TypeError, KeyError):
        run = yaml.safe_load(Path(origin, "run.yaml").read_bytes()) if origin else {}
        return [origin, start_of(run["model_name_or_path"], run.get("revision"))]
    return [origin]


def start_of(name: str | None, revision: str | None) -> str:
    """Return the model that a run starts from, with its commit if it is on the Hub. Returns "" for a new model."""
    return f"{split_revision(name)[0]}@{revision}" if name and revision else name or ""


def check_replaceable(
    repo_id: str,
    class_name: str,
    origins: Iterable[str],
    cure: str,
    *,
    uploaded: Collection[str] = (),
    revision: str | None = None,
    token: Any = None,
) -> None:
    """Refuse a repository that holds a model which is not an earlier version of the new one.

    Args:
        repo_id: The repository, as OWNER/NAME.
        class_name: The class of the new model.
        origins: The folders and Hub names that the new model comes from.
        cure: The end of the error's message.
        uploaded: The hashes of further weights that are the new model's own.
        revision: The branch that the upload goes to.
        token: The token for the Hub, if it is not the stored one.
    """
    api = HfApi(token=token)
    files = _files_in(api, repo_id, revision)
    if not any(matches(name, _ANY_WEIGHTS) for name in files):
        return
    there = _hashes_in(api, repo_id, revision)
    known = set(uploaded)
    for origin in filter(None, origins):
        name, commit = split_revision(origin)
        if there <= known:
            break
        if Path(origin).exists():
            known |= weights_ever_in(Path(origin))
        elif name.lower() == repo_id.lower():
            known |= _hashes_in(api, repo_id, commit)
    if there and there <= known and "config.json" in files:
        config = json.loads(Path(api.hf_hub_download(repo_id, "config.json", revision=revision)).read_bytes())
        if _head_of((config.get("architectures") or [""])[0]) == _head_of(class_name):
            return
    raise TercetError(f"{repo_id} holds a model that is not an earlier version of this one. {cure}")


def outdated_files(remote_files: Iterable[str], is_new: Callable[[str], bool]) -> list[str]:
    """Return the files of a repository that a library would load with the new model, or in its place.

    A model that brings no tokenizer keeps the repository's.
    """
    patterns = _LOADED_FILES + (_LOADED_TOKENIZER_FILES if is_new("tokenizer_config.json") else ())
    return [name for name in remote_files if matches(name, patterns) and not is_new(name)]


def _files_in(api: HfApi, repo_id: str, revision: str | None) -> dict[str, RepoFile]:
    try:
        entries = list(api.list_repo_tree(repo_id, recursive=True, revision=revision))
    except RevisionNotFoundError:  # a branch that the upload will make
        return {}
    return {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}


def _hashes_in(api: HfApi, repo_id: str, revision: str | None) -> set[str]:
    """Return the hashes of the weights in a repository. A file that is too small to have one listed is downloaded."""
    return {
        file.lfs.sha256 if file.lfs else _hash(Path(api.hf_hub_download(repo_id, name, revision=revision)))
        for name, file in _files_in(api, repo_id, revision).items()
        if matches(name, WEIGHT_FILES)
    }


def _head_of(class_name: str) -> str:
    """Return the end of a class's name, such as CausalLM, which tercet's classes share with transformers' own."""
    return class_name.partition("For")[2]


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
