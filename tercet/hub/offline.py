"""Works when the Hub does not answer: asks it only under a deadline, and keeps its answers on the disk.

The client's own timeouts do not cover the lookup of a host's name, and the client tries again for minutes. The client
also notes a missing file only if the server names the commit, which many mirrors do not. So tercet keeps its own
notes in the model's folder of the cache.
"""

import json
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import huggingface_hub
from huggingface_hub import HfApi, constants, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.file_download import repo_folder_name

_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
Answer = TypeVar("Answer")

SHORT_WAIT = 5.0  # seconds, if the cache has an answer too
LONG_WAIT = 15.0  # seconds, where the alternative is an error

_silent: set[str] = set()  # the endpoints that did not answer
_announced: set[str] = set()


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
    with suppress(Exception):  # an old client lacks this function, and a new one raises if it has no list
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


def ask_commit(repo_id: str, filename: str, revision: str | None, insist: bool = False) -> str | None:
    """Ask for the commit that a file has at `revision`. Returns None if the Hub does not answer, and "" if it refuses.

    Once the Hub has been silent, it is asked again only with `insist`, which also waits longer.
    """
    if constants.HF_HUB_OFFLINE or (constants.ENDPOINT in _silent and not insist):
        return None
    seconds = LONG_WAIT if insist else SHORT_WAIT

    def ask() -> str | None:
        url = hf_hub_url(repo_id, filename, revision=revision)
        try:
            return get_hf_file_metadata(url, timeout=seconds).commit_hash
        except Exception as error:  # the client's errors share no base class
            return "" if status_of(error) in (401, 403, 404) else None

    commit = _within(seconds, ask)
    if commit is None:
        _silent.add(constants.ENDPOINT)
    else:
        _silent.discard(constants.ENDPOINT)
    return commit


def ask_file_list(repo_id: str, commit: str) -> list[str] | None:
    """Ask for the names of all files of a commit. Returns None without an answer, which many mirrors do not give."""
    return _within(SHORT_WAIT, lambda: HfApi().list_repo_files(repo_id, revision=commit))


def announce_cached_copy(repo_id: str) -> None:
    if not constants.HF_HUB_OFFLINE and repo_id not in _announced:
        _announced.add(repo_id)
        message = f"{constants.ENDPOINT} does not answer, so the copy of {repo_id} in the cache is used."
        logging.getLogger("tercet").warning(message)


def status_of(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _within(seconds: float, ask: Callable[[], Answer]) -> Answer | None:
    """Return what `ask` returns, or None if it fails or takes too long. Its thread does not hold up the exit."""
    answers: list[Answer] = []

    def run() -> None:
        with suppress(Exception):
            answers.append(ask())

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    return answers[0] if answers else None
