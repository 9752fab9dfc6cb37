"""Uploads a model's folder to the Hub, in one commit."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

from ..errors import TercetError
from ..modeling.backbone.upload_files import CARD, CURVE, TOKENIZER_FILES, named
from ..utils.logging import logger
from .download import read_json_file
from .model_card import CardInfo, is_edited, write_card

# Nothing else goes up: not checkpoints or training text, and not run.yaml, which names local files.
_WEIGHTS = ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json")
_MODEL = (*_WEIGHTS, "config.json", "generation_config.json", "tercet_*.py", "metrics.json", CURVE)
_UPLOADED = (*_MODEL, *TOKENIZER_FILES, CARD, "LICENSE")


@contextmanager
def _explained(repo_id: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except TercetError:
        raise
    except Exception as error:  # the client's errors share no base, and its HTTP library changes between versions
        status = getattr(getattr(error, "response", None), "status_code", None)
        causes = {401: "the Hub refused the token; run `hf auth login`", 403: "the token may not write there"}
        cause = causes.get(status or 0) or f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        raise TercetError(f"Cannot upload to {repo_id}: {cause.rstrip('.')}.{advice}") from error


def check_access(repo_id: str) -> None:
    """Whatever can be known without making anything on the Hub."""
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise TercetError(f"{repo_id!r} is no name for a Hub repository. {error}") from error
    if get_token() is None:
        raise TercetError("Uploading needs a Hugging Face token. Run `hf auth login`, or set HF_TOKEN.")
    with _explained(repo_id):
        HfApi().whoami()


def open_repository(repo_id: str, private: bool, advice: str = "") -> str:
    """Make it if need be. Returns its full name, with the owner's."""
    with _explained(repo_id, advice):
        repo_id = HfApi().create_repo(repo_id, private=private or None, exist_ok=True).repo_id
        if private and not HfApi().model_info(repo_id).private:
            raise TercetError(f"{repo_id} exists and is public. Make it private on the Hub, or choose another name.")
    return repo_id


def push(folder: str, repo_id: str, private: bool = False) -> str:
    """Returns the repository's address."""
    names = [path.name for path in Path(folder).iterdir() if path.is_file()] if Path(folder).is_dir() else []
    if "config.json" not in names or not any(_among(name, _WEIGHTS) for name in names):
        raise TercetError(f"{folder} holds no model: it needs a config.json and a model.safetensors.")
    if CARD not in names and (read_json_file(folder, "config.json") or {}).get("model_type", "").startswith("tercet"):
        write_card(folder, repo_id, CardInfo())
    again = shlex.join(["tercet", "push", folder, repo_id, *["--private"] * private])
    advice = f"\nThe model is safe in {folder}. To try again:  {again}"
    repo_id = open_repository(repo_id, private, advice)
    files: dict[str, Path | bytes] = {
        path.name: path for path in Path(folder).iterdir() if _among(path.name, _UPLOADED)
    }
    with _explained(repo_id, advice):
        api = HfApi()
        there = api.list_repo_files(repo_id)
        if files.pop(CARD, None) and (card := _card_to_upload(folder, repo_id, there)):
            files[CARD] = card.encode()
        # An earlier model's files would be loaded along with the new ones, or in their place.
        stale = [name for name in there if name not in files and _among(name, (*_MODEL, *TOKENIZER_FILES))]
        changes = [*(CommitOperationAdd(*file) for file in sorted(files.items())), *map(CommitOperationDelete, stale)]
        api.create_commit(repo_id, changes, commit_message="Upload the model, its tokenizer and its card")
    return f"{api.endpoint}/{repo_id}"


def _among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _card_to_upload(folder: str, repo_id: str, there: list[str]) -> str | None:
    card = Path(folder, CARD).read_text("utf-8")
    if CARD in there and not is_edited(card):
        published = Path(HfApi().hf_hub_download(repo_id, CARD)).read_text("utf-8", errors="replace")
        if is_edited(published):
            logger.info(f"The card of {repo_id} was edited on the Hub, and stays as it is. The new one is in {folder}.")
            return None
    return named(card, repo_id)
