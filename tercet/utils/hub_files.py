"""Finds one file of a model, in a folder or on the Hub. A failed download is never taken for a missing file.

A Hub name may end in a revision, as in OWNER/NAME@v1. So the name alone says which commit each file comes from.
"""

import re
import warnings
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub import errors as hub_errors

from ..errors import TercetError

_COMMIT = re.compile(r"[0-9a-f]{40}")
_LOG_IN = "run `hf auth login`, or set HF_TOKEN"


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
    if config := _download(repo_id, "config.json", revision):
        revision = config.parent.name  # the cache has one folder for each commit
    return f"{repo_id}@{revision}" if revision else repo_id


def find_file(name: str, filename: str) -> Path | None:
    """Return the local path of a model's file, downloading it if needed. Returns None if there is no such file."""
    if Path(name).exists():
        return Path(name, filename) if Path(name, filename).is_file() else None
    repo_id, revision = split_revision(pin_revision(name))
    return _download(repo_id, filename, revision)


def _download(repo_id: str, filename: str, revision: str | None) -> Path | None:
    is_known_missing = False
    try:
        is_known_missing = not isinstance(try_to_load_from_cache(repo_id, filename, revision=revision), str | None)
        if is_known_missing and _COMMIT.fullmatch(revision or ""):  # a commit never changes
            return None
        return Path(hf_hub_download(repo_id, filename, revision=revision))
    except hub_errors.RemoteEntryNotFoundError:
        return None
    except hub_errors.LocalEntryNotFoundError as error:
        # A mirror may answer a plain 404, without the Hub's header that says what is missing.
        is_not_found = filename != "config.json" and _status(error.__cause__) == 404
        if is_known_missing or is_not_found:
            return None
        if constants.HF_HUB_OFFLINE and _is_cached(repo_id, revision):
            warnings.warn(f"HF_HUB_OFFLINE is set, so {repo_id} is loaded without any {filename}.", stacklevel=1)
            return None
        raise _explain(error, repo_id, filename, revision) from error
    except Exception as error:  # the client's errors share no base class, and its HTTP library depends on its version
        raise _explain(error, repo_id, filename, revision) from error


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _is_cached(repo_id: str, revision: str | None) -> bool:
    configs = ("config.json", "tokenizer_config.json")
    return any(isinstance(try_to_load_from_cache(repo_id, config, revision=revision), str) for config in configs)


def _explain(error: BaseException, repo_id: str, filename: str, revision: str | None) -> TercetError:
    """Make the error for a failed download, with its cause and its cure."""
    if isinstance(error, hub_errors.LocalEntryNotFoundError):
        error = error.__cause__ or error
    status = _status(error)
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
