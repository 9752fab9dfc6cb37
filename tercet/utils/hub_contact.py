"""Asks the Hub short questions under a deadline, and remembers for the whole process that it did not answer.

The client's own timeouts are of no use here. They do not cover the lookup of a host's name, the environment
overrides them, and the client tries again for minutes.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from huggingface_hub import HfApi, constants, get_hf_file_metadata, hf_hub_url

Answer = TypeVar("Answer")

SHORT_WAIT = 5.0  # seconds, where the cache can answer in the Hub's place
LONG_WAIT = 15.0  # seconds, where the alternative is an error

_silent: set[str] = set()  # the endpoints that did not answer
_announced: set[str] = set()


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
