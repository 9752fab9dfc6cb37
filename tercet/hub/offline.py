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
from typing import Any

import huggingface_hub
from huggingface_hub import HfApi, constants, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

CONFIGS = ("config.json", "tokenizer_config.json")  # a repository may hold a tokenizer alone
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")

SHORT_WAIT = 5.0  # seconds, if the cache has an answer too
LONG_WAIT = 15.0  # seconds, where the alternative is an error

_silent: set[str] = set()  # the endpoints that did not answer
_announced: set[str] = set()
_listed: set[Path] = set()  # the snapshots whose list of files this process has asked for


class Snapshot:
    """Holds what the cache knows of one commit of a model. `config` is the cached file that led to the commit."""

    def __init__(self, repo_id: str, config: Path) -> None:
        self.repo_id = repo_id
        self.config = config
        self.folder = config.parent
        self.commit = self.folder.name
        self.notes = config.parents[2] / "tercet" / self.commit

    @classmethod
    def find(cls, repo_id: str, revision: str | None) -> "Snapshot | None":
        """Return the commit that the cache has for `revision`, without asking the Hub."""
        with suppress(HFValidationError):
            for filename in CONFIGS:
                if isinstance(config := try_to_load_from_cache(repo_id, filename, revision=revision), str):
                    return cls(repo_id, Path(config))
        return None

    def has_weights(self) -> bool:
        return any((self.folder / filename).is_file() for filename in _WEIGHTS)

    def is_current(self, revision: str | None) -> bool:
        """Return whether `revision` still names this commit. That is assumed if the Hub does not answer."""
        if revision == self.commit:
            return True
        answer = ask_commit(self.repo_id, revision, self.config.name)
        if answer is None:
            self._announce()
        elif answer == self.commit:
            self.note_files()
        return answer in (None, self.commit)

    def can_ask(self, insist: bool = False) -> bool:
        return ask_commit(self.repo_id, self.commit, self.config.name, insist) is not None

    def files(self) -> list[str] | None:
        """Return the names of all files, as tercet or `hf download` has stored them. Returns None if neither has."""
        with suppress(OSError, ValueError):
            return list(json.loads((self.notes / "files.json").read_bytes()))
        with suppress(Exception):  # an old client lacks this function, and a new one raises if it has no list
            return [file.path for file in huggingface_hub.get_cached_repo_tree(self.repo_id, revision=self.commit)]
        return None

    def lacks(self, filename: str) -> bool:
        """Return whether the Hub has said that there is no such file. That holds for good: a commit never changes.

        A mirror may get a file later, so its plain 404 counts only while the mirror cannot be asked.
        """
        if (files := self.files()) is not None:
            return filename not in files
        if not isinstance(try_to_load_from_cache(self.repo_id, filename, revision=self.commit), str | None):
            return True
        if (self.notes / "not_found" / filename).is_file() and not self.can_ask():
            self._announce()
            return True
        return False

    def note_files(self) -> None:
        """Store the list of all files, if the server gives one. Later commands then know which files do not exist."""
        if constants.HF_HUB_OFFLINE or self.folder in _listed or self.files() is not None:
            return
        _listed.add(self.folder)
        files = _within(SHORT_WAIT, lambda: HfApi().list_repo_files(self.repo_id, revision=self.commit))
        if files and self.config.name in files:
            self.note("files.json", json.dumps(files))

    def note(self, name: str, text: str = "") -> None:
        with suppress(OSError):  # a shared cache may be read-only
            (self.notes / name).parent.mkdir(parents=True, exist_ok=True)
            (self.notes / name).write_text(text, "utf-8")

    def _announce(self) -> None:
        if not constants.HF_HUB_OFFLINE and self.repo_id not in _announced:
            _announced.add(self.repo_id)
            message = f"{constants.ENDPOINT} does not answer, so the copy of {self.repo_id} in the cache is used."
            logging.getLogger("tercet").warning(message)


def ask_commit(repo_id: str, revision: str | None, filename: str = "config.json", insist: bool = False) -> str | None:
    """Ask for the commit that a file has at `revision`. Returns None if the Hub does not answer, and "" if it refuses.

    Once the Hub has been silent, it is asked again only with `insist`, which also waits longer.
    """
    if constants.HF_HUB_OFFLINE or (constants.ENDPOINT in _silent and not insist):
        return None
    seconds = LONG_WAIT if insist else SHORT_WAIT

    def ask() -> str | None:
        try:
            return get_hf_file_metadata(hf_hub_url(repo_id, filename, revision=revision), timeout=seconds).commit_hash
        except Exception as error:  # the client's errors share no base class
            return "" if status_of(error) in (401, 403, 404) else None

    commit = _within(seconds, ask)
    if commit is None:
        _silent.add(constants.ENDPOINT)
    else:
        _silent.discard(constants.ENDPOINT)
    return commit


def status_of(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _within(seconds: float, ask: Callable[[], Any]) -> Any:
    """Return what `ask` returns, or None if it fails or takes too long. Its thread does not hold up the exit."""
    answers = []

    def run() -> None:
        with suppress(Exception):
            answers.append(ask())

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    return answers[0] if answers else None
