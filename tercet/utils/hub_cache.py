"""Answers from the disk what is known about a model on the Hub: which files are in the cache, and which do not exist.

The Hub's client notes a missing file only if the server names the commit, which many mirrors do not. So tercet keeps
notes of its own beside the client's, in the model's folder of the cache.
"""

import json
from contextlib import suppress
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, try_to_load_from_cache
from huggingface_hub.file_download import repo_folder_name

_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")


def cached_file(repo_id: str, filename: str, revision: str | None) -> Path | None:
    found = try_to_load_from_cache(repo_id, filename, revision=revision)
    return Path(found) if isinstance(found, str) else None


def has_cached_weights(repo_id: str, revision: str | None) -> bool:
    return any(cached_file(repo_id, filename, revision) for filename in _WEIGHTS)


def is_known_absent(repo_id: str, filename: str, commit: str) -> bool:
    """Return whether the Hub has said that a commit lacks the file. That holds for good: a commit never changes."""
    if (files := file_list(repo_id, commit)) is not None:
        return filename not in files
    return not isinstance(try_to_load_from_cache(repo_id, filename, revision=commit), str | None)


def file_list(repo_id: str, commit: str) -> list[str] | None:
    """Return the names of all files of a commit, as tercet or `hf download` has stored them. None if neither has."""
    with suppress(OSError, ValueError):
        return list(json.loads((_notes(repo_id, commit) / "files.json").read_bytes()))
    with suppress(Exception):  # a saved model's copy of this code may meet a client that lacks the function
        return [file.path for file in huggingface_hub.get_cached_repo_tree(repo_id, revision=commit)]
    return None


def note_file_list(repo_id: str, commit: str, files: list[str]) -> None:
    _write_note(_notes(repo_id, commit) / "files.json", json.dumps(files))


def note_not_found(repo_id: str, filename: str, commit: str) -> None:
    """Note a mirror's plain 404. A mirror may get the file later, so the note counts only while it cannot be asked."""
    _write_note(_notes(repo_id, commit) / "not_found" / filename, "")


def was_not_found(repo_id: str, filename: str, commit: str) -> bool:
    return (_notes(repo_id, commit) / "not_found" / filename).is_file()


def _notes(repo_id: str, commit: str) -> Path:
    return Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repo_id, repo_type="model"), "tercet", commit)


def _write_note(path: Path, text: str) -> None:
    with suppress(OSError):  # a shared cache may be read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
