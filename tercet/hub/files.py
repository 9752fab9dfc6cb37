"""Finds one file of a model, in a folder or on the Hub. A failed download is never taken for a missing file.

A Hub name may end in a revision, as in OWNER/NAME@v1. So the name alone says which commit each file comes from.
A model in the cache waits only seconds for the Hub. Any other model is downloaded however slow the link is.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import constants, hf_hub_download
from huggingface_hub import errors as hub_errors

from ..errors import TercetError
from ..utils.file_modes import is_readable_file
from .offline import (
    announce_cached_copy,
    ask_commit,
    ask_file_list,
    cached_file,
    file_list,
    has_cached_weights,
    is_known_absent,
    note_file_list,
    note_not_found,
    status_of,
    was_not_found,
)

_COMMIT = re.compile(r"[0-9a-f]{40}")
_CONFIGS = ("config.json", "tokenizer_config.json")  # a repository may hold a tokenizer alone
_LOG_IN = "run `hf auth login`, or set HF_TOKEN"
_listed: set[tuple[str, str]] = set()  # the repositories and commits whose list of files this process has asked for


class NoSuchModel(TercetError):
    """Reports that a name is no folder, and that the Hub has no model of that name either."""


def split_revision(name: str) -> tuple[str, str | None]:
    """Split NAME@REVISION. A folder, or a Hub name without a revision, gives None as its revision."""
    if Path(name).exists():
        return name, None
    repo_id, _, revision = name.partition("@")
    return repo_id, revision or None


def pin_revision(name: str, revision: str | None = None) -> str:
    """Return a Hub name as NAME@COMMIT, so that all files come from one commit. A local path is returned as it is.

    `revision` is a branch, a tag or a commit. Default: the revision in `name`, or else the main branch.
    """
    if Path(name).exists():
        if revision:
            raise TercetError(f"--revision is for a model on the Hub, and {name} is on this machine. Leave it out.")
        return name
    repo_id, revision_in_name = split_revision(name)
    revision = revision or revision_in_name
    try:
        revision = _cached_commit(repo_id, revision) or _downloaded_commit(repo_id, revision) or revision
    except hub_errors.HFValidationError as error:
        raise _explain(error, repo_id, "config.json", revision) from error
    return f"{repo_id}@{revision}" if revision else repo_id


def find_file(name: str, filename: str) -> Path | None:
    """Return the local path of a model's file, downloading it if needed. Returns None if there is no such file."""
    if Path(name).exists():
        path: Path | None = Path(name, filename)
    else:
        repo_id, revision = split_revision(pin_revision(name))
        path = cached_file(repo_id, filename, revision) or _fetch(repo_id, filename, revision)
    return path if path and is_readable_file(path) else None


def find_in_origin(origin: str, filename: str) -> Path | None:
    """Find a file where the model was loaded from. That folder may have been deleted since."""
    try:
        return find_file(origin, filename) if origin else None
    except NoSuchModel:
        return None


def is_out_of_reach(name: str) -> bool:
    """Return whether `name` is a model in the cache, and the Hub cannot be asked about it."""
    repo_id, revision = split_revision(name)
    return _is_cached(name) and ask_commit(repo_id, "config.json", revision) is None


def available_first(names: Sequence[str]) -> list[str]:
    """Order models of which any one would do. While the Hub is silent, those on this machine come first."""
    at_hand = [name for name in names if Path(name).exists() or _is_cached(name)]
    if not at_hand or at_hand[0] == names[0]:
        return list(names)
    repo_id, revision = split_revision(next(filter(_is_cached, at_hand), names[0]))
    if ask_commit(repo_id, "config.json", revision) is not None:
        return list(names)
    return at_hand + [name for name in names if name not in at_hand]


def _is_cached(name: str) -> bool:
    try:
        return not Path(name).exists() and has_cached_weights(*split_revision(name))
    except hub_errors.HFValidationError:
        return False


def _cached_config(repo_id: str, revision: str | None) -> Path | None:
    """Return a config from the cache. Its folder is named after its commit."""
    return next(filter(None, (cached_file(repo_id, filename, revision) for filename in _CONFIGS)), None)


def _cached_commit(repo_id: str, revision: str | None) -> str | None:
    """Return the commit that the cache has for `revision`, unless the Hub knows better."""
    if (config := _cached_config(repo_id, revision)) is None:
        return None
    commit = config.parent.name
    if revision == commit:
        return commit
    answer = ask_commit(repo_id, config.name, revision)
    if answer is None:
        announce_cached_copy(repo_id)
        return commit
    if answer != commit:
        return None
    _list_files(repo_id, commit)
    return commit


def _downloaded_commit(repo_id: str, revision: str | None) -> str | None:
    for filename in _CONFIGS:
        if config := _download(repo_id, filename, revision):
            _list_files(repo_id, config.parent.name)
            return config.parent.name
    return None


def _list_files(repo_id: str, commit: str) -> None:
    """Store the list of a commit's files. Any later command then knows without the Hub which files do not exist."""
    if constants.HF_HUB_OFFLINE or (repo_id, commit) in _listed or file_list(repo_id, commit) is not None:
        return
    _listed.add((repo_id, commit))
    files = ask_file_list(repo_id, commit)
    if files and not set(_CONFIGS).isdisjoint(files):
        note_file_list(repo_id, commit, files)


def _fetch(repo_id: str, filename: str, revision: str | None) -> Path | None:
    """Get a file that is not in the cache. Returns None only if the Hub says, or has said, that there is none."""
    config = _cached_config(repo_id, revision)
    if config is None:
        return _download(repo_id, filename, revision)
    commit = config.parent.name
    if is_known_absent(repo_id, filename, commit):
        return None
    if was_not_found(repo_id, filename, commit) and ask_commit(repo_id, config.name, commit) is None:
        announce_cached_copy(repo_id)
        return None
    must_not_wait = constants.HF_HUB_OFFLINE or has_cached_weights(repo_id, commit)
    if must_not_wait and ask_commit(repo_id, config.name, commit, insist=True) is None:
        raise _not_in_cache(repo_id, filename, config.parent)
    path = _download(repo_id, filename, commit)
    if path is None and file_list(repo_id, commit) is not None:
        raise TercetError(f"{repo_id} has a {filename}, but {constants.ENDPOINT} lacks it. Try another HF_ENDPOINT.")
    if path is None:
        note_not_found(repo_id, filename, commit)
    return path


def _download(repo_id: str, filename: str, revision: str | None) -> Path | None:
    try:
        return Path(hf_hub_download(repo_id, filename, revision=revision))
    except hub_errors.RemoteEntryNotFoundError:
        return None
    except hub_errors.LocalEntryNotFoundError as error:
        # A mirror may answer a plain 404, without the Hub's header that says what is missing.
        if filename != "config.json" and status_of(error.__cause__) == 404:
            return None
        raise _explain(error, repo_id, filename, revision) from error
    except Exception as error:  # the client's errors share no base class, and its HTTP library depends on its version
        raise _explain(error, repo_id, filename, revision) from error


def _not_in_cache(repo_id: str, filename: str, snapshot: Path) -> TercetError:
    """Make the error for a file that a cached model has, or may have, when the Hub cannot be asked."""
    if constants.HF_HUB_OFFLINE:
        message = "HF_HUB_OFFLINE is set. Unset it for one run"
    else:
        message = f"{constants.ENDPOINT} does not answer. Check the connection and try again, or set HF_ENDPOINT"
    if file_list(repo_id, snapshot.name) is not None:
        return TercetError(f"{filename} of {repo_id} is not in the cache, and {message}.")
    return TercetError(
        f"The cache does not show whether {repo_id} has a {filename}, and {message}. "
        f"If you know that it has none, give this folder as the model: {snapshot}"
    )


def _explain(error: BaseException, repo_id: str, filename: str, revision: str | None) -> TercetError:
    """Make the error for a failed download, with its cause and its cure."""
    if isinstance(error, hub_errors.LocalEntryNotFoundError):
        error = error.__cause__ or error
    status = status_of(error)
    page = f"{constants.ENDPOINT}/{repo_id}"
    no_model = f"{repo_id} is neither a folder nor a model that can be fetched from the Hub."
    if isinstance(error, hub_errors.GatedRepoError):
        return TercetError(f"{repo_id} is gated. Ask for access at {page}, and then {_LOG_IN}.")
    if isinstance(error, hub_errors.RevisionNotFoundError):
        return TercetError(
            f"{repo_id} has no revision {revision!r}. Give a branch, a tag or a whole commit id of {page}."
        )
    if isinstance(error, hub_errors.HFValidationError):
        return NoSuchModel(f"{no_model} Check the path.")
    if isinstance(error, hub_errors.RepositoryNotFoundError) or status in (401, 403, 404):
        if filename == "config.json":
            return NoSuchModel(f"{no_model} Check the name. For a private model, {_LOG_IN}.")
        return TercetError(f"The Hub refused {filename} of {repo_id}. With a token that may read the model, {_LOG_IN}.")

    failure = no_model if filename == "config.json" else f"Cannot download {filename} of {repo_id}."
    if constants.HF_HUB_OFFLINE:
        return TercetError(f"{failure} HF_HUB_OFFLINE is set, and the model is not in the cache. Unset it to download.")
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
        cache = constants.HF_HUB_CACHE
        return TercetError(f"{failure} Writing to {cache} failed: {error.strerror}. Set HF_HOME to another folder.")
    cause = f"answered with status {status}" if status else f"cannot be reached ({type(error).__name__})"
    return TercetError(
        f"{failure} {constants.ENDPOINT} {cause}. Check the connection and try again, or set HF_ENDPOINT to a mirror. "
        "With HF_HUB_OFFLINE=1, only the files in the cache are used."
    )
