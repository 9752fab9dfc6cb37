"""Finds one file of a model, in a folder or on the Hub. A failed download is never taken for a missing file.

A Hub name may end in a revision, as in OWNER/NAME@v1. So the name alone says which commit each file comes from.
A model in the cache waits only seconds for the Hub. Any other model is downloaded however slow the link is.
"""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import constants, hf_hub_download
from huggingface_hub import errors as hub_errors

from ..errors import TercetError
from ..utils.file_modes import is_readable_file
from .offline import CONFIGS, Snapshot, ask_commit, status_of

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
    if (snapshot := Snapshot.find(repo_id, revision)) and snapshot.is_current(revision):
        return f"{repo_id}@{snapshot.commit}"
    for filename in CONFIGS:
        if config := _download(repo_id, filename, revision):
            snapshot = Snapshot(repo_id, config)
            snapshot.note_files()
            return f"{repo_id}@{snapshot.commit}"
    return f"{repo_id}@{revision}" if revision else repo_id


def find_file(name: str, filename: str) -> Path | None:
    """Return the local path of a model's file, downloading it if needed. Returns None if there is no such file."""
    if Path(name).exists():
        path: Path | None = Path(name, filename)
    else:
        repo_id, revision = split_revision(pin_revision(name))
        snapshot = Snapshot.find(repo_id, revision)
        path = _fetch(snapshot, filename) if snapshot else _download(repo_id, filename, revision)
    return path if path and is_readable_file(path) else None


def find_in_origin(origin: str, filename: str) -> Path | None:
    """Find a file where the model was loaded from. That folder may have been deleted since."""
    try:
        return find_file(origin, filename) if origin else None
    except NoSuchModel:
        return None


def is_out_of_reach(name: str) -> bool:
    """Return whether `name` is a model in the cache, and the Hub cannot be asked about it."""
    return _is_cached(name) and ask_commit(*split_revision(name)) is None


def available_first(names: Sequence[str]) -> list[str]:
    """Order models of which any one would do. While the Hub is silent, those on this machine come first."""
    at_hand = [name for name in names if Path(name).exists() or _is_cached(name)]
    asked = next(filter(_is_cached, at_hand), names[0])
    if not at_hand or at_hand[0] == names[0] or ask_commit(*split_revision(asked)) is not None:
        return list(names)
    return at_hand + [name for name in names if name not in at_hand]


def _is_cached(name: str) -> bool:
    snapshot = None if Path(name).exists() else Snapshot.find(*split_revision(name))
    return snapshot is not None and snapshot.has_weights()


def _fetch(snapshot: Snapshot, filename: str) -> Path | None:
    """Get a file from the cache or the Hub. Returns None only if the Hub says, or has said, that there is none."""
    repo_id = snapshot.repo_id
    if (snapshot.folder / filename).is_file():
        return snapshot.folder / filename
    if snapshot.lacks(filename):
        return None
    must_not_wait = constants.HF_HUB_OFFLINE or snapshot.has_weights()
    if must_not_wait and not snapshot.can_ask(insist=True):
        raise _not_in_cache(snapshot, filename)
    if path := _download(repo_id, filename, snapshot.commit):
        return path
    if snapshot.files() is not None:
        raise TercetError(f"{repo_id} has a {filename}, but {constants.ENDPOINT} lacks it. Try another HF_ENDPOINT.")
    snapshot.note(f"not_found/{filename}")
    return None


def _download(repo_id: str, filename: str, revision: str | None) -> Path | None:
    try:
        return Path(hf_hub_download(repo_id, filename, revision=revision))
    except hub_errors.RemoteEntryNotFoundError:
        return None
    except hub_errors.LocalEntryNotFoundError as error:
        # A mirror may answer a plain 404, without the Hub's header that says what is missing.
        if filename != "config.json" and status_of(error.__cause__) == 404:
            return None
        raise _explain(error.__cause__ or error, repo_id, filename, revision) from error
    except Exception as error:  # the client's errors share no base class, and its HTTP library depends on its version
        raise _explain(error, repo_id, filename, revision) from error


def _not_in_cache(snapshot: Snapshot, filename: str) -> TercetError:
    """Make the error for a file that a cached model has, or may have, when the Hub cannot be asked."""
    if constants.HF_HUB_OFFLINE:
        message = "HF_HUB_OFFLINE is set. Unset it for one run"
    else:
        message = f"{constants.ENDPOINT} does not answer. Check the connection and try again, or set HF_ENDPOINT"
    if snapshot.files() is not None:
        return TercetError(f"{filename} of {snapshot.repo_id} is not in the cache, and {message}.")
    return TercetError(
        f"The cache does not show whether {snapshot.repo_id} has a {filename}, and {message}. "
        f"If you know that it has none, give this folder as the model: {snapshot.folder}"
    )


def _explain(error: BaseException, repo_id: str, filename: str, revision: str | None) -> TercetError:
    """Make the error for a failed download, with its cause and its cure."""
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
