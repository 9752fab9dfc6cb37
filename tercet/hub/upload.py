"""Uploads a model to the Hub, in one commit."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from transformers import PreTrainedModel

from ..configuration.family_configs import CONFIGS
from ..configuration.heads import head_of
from ..errors import TercetError
from ..modeling.backbone.sentence_files import SENTENCE_FILES
from ..options.groups import OutputOptions
from ..storage.own_files import code_files
from ..utils.logging import logger, without_transformers_bars
from .download import ModelArgument, TokenizerArgument, check_model_object, origin_of, read_json_file, resolve_tokenizer
from .earlier_versions import check_replaceable, outdated_files, uploaded_weights, weights_ever_in, with_its_start
from .file_names import CARD, CURVE, TOKENIZER_FILES, TRUST_FILE, WEIGHT_FILES, matches
from .model_card import CardInfo, copy_card_if_unchanged, is_edited, set_model_name, write_card
from .offline import status_of
from .private_uploads import open_repository

# Only these files are uploaded. Checkpoints, run.yaml and whatever holds the user's text, such as errors.csv, are not.
ADAPTER_FILES = ("adapter/adapter_config.json", "adapter/adapter_model.safetensors")
_IN_SUBFOLDERS = (*SENTENCE_FILES, *ADAPTER_FILES)
_SETTINGS = ("config.json", "generation_config.json", "model.safetensors.index.json")
_MODEL_FILES = (*WEIGHT_FILES, *_SETTINGS, *TOKENIZER_FILES, *_IN_SUBFOLDERS, "metrics.json", CURVE, TRUST_FILE)
_UPLOADED_FILES = (*_MODEL_FILES, CARD, "LICENSE")
_TO_PUBLISH = "--public (in Python, private=False)"
_HTTP_CAUSES = {
    401: "the Hub refused the token; run `hf auth login`",
    403: "the token may not write there; run `hf auth login` with a token that may, or choose another repository",
}


def push(
    model: ModelArgument,
    repo_id: str,
    *,
    private: bool = True,
    tokenizer: TokenizerArgument = None,
    overwrite: bool = False,
) -> str:
    """Upload a model to the Hub: its weights, tokenizer, code and card, in one commit.

    The files of an earlier model in the repository are removed. A card that a person has edited is kept.

    Args:
        model: A folder or a loaded model.
        repo_id: The repository, as NAME or OWNER/NAME. It is created if it does not exist.
        private: Only False creates a public repository, or uploads to one.
        tokenizer: A folder, a Hub name or a tokenizer. Default: the tokenizer where the model was loaded from.
        overwrite: Whether to replace an unrelated model that the repository holds.

    Returns:
        The repository's URL.

    Example:
        >>> tercet.push("en-zh", "my-name/en-zh")
        'https://huggingface.co/my-name/en-zh'
    """
    check_access(repo_id)
    with tempfile.TemporaryDirectory() as temporary:
        advice = ""
        if isinstance(model, str | os.PathLike):
            files = _prepare_folder(os.fspath(model), repo_id, tokenizer, Path(temporary))
            uploaded: set[str] = set()
            if tokenizer is None:
                command = _push_command(os.fspath(model), repo_id, private, overwrite)
                advice = f"\nThe model is safe in {os.fspath(model)}. To try again:  {command}"
        else:
            files = _save_model(model, repo_id, tokenizer, Path(temporary))
            uploaded = uploaded_weights(model)
            uploaded.update(weights_ever_in(Path(temporary)))
        with _explain_errors(repo_id, advice):
            repo_id = open_repository(repo_id, private, to_publish=_TO_PUBLISH, must_write=True)
            if not overwrite:
                config = read_json_file(str(files["config.json"].parent), "config.json") or {}
                class_name = (config.get("architectures") or [""])[0]
                cure = "Choose another name, or replace it with --overwrite (in Python, overwrite=True)."
                check_replaceable(repo_id, class_name, with_its_start(origin_of(model)), cure, uploaded=uploaded)
            _commit(files, repo_id)
    return f"{HfApi().endpoint}/{repo_id}"


def check_access(repo_id: str) -> None:
    """Check the repository's name and the user's token. Nothing is created on the Hub."""
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise TercetError(f"{repo_id!r} is not a valid name for a Hub repository. {error}") from error
    if get_token() is None:
        raise TercetError("Uploading needs a Hugging Face token. Run `hf auth login`, or set HF_TOKEN.")
    with _explain_errors(repo_id):
        HfApi().whoami()


def reserve_repository(options: OutputOptions, class_name: str, start: str) -> str:
    """Open the repository of a run that has yet to train, and refuse what its upload would. Returns the full name.

    `class_name` is the class of the run's model, and `start` is the folder or Hub name that the run starts from.
    """
    private = options.hub_private_repo
    with _explain_errors(options.model_id):
        repo_id = open_repository(options.model_id, private, to_publish="--hub_private_repo false", must_write=True)
        command = _push_command(options.output_dir, repo_id, private, overwrite=True)
        cure = f"Choose another --hub_model_id. To replace it, train without --push_to_hub, and then run:  {command}"
        check_replaceable(repo_id, class_name, [options.output_dir, start], cure)
    return repo_id


def _prepare_folder(folder: str, repo_id: str, tokenizer: TokenizerArgument, temporary: Path) -> dict[str, Path]:
    """Return the files to upload for a folder. A given tokenizer is uploaded in place of the folder's tokenizer."""
    files = _list_files(Path(folder))
    if "config.json" not in files or not any(matches(name, WEIGHT_FILES) for name in files):
        raise TercetError(f"{folder} holds no model: it needs a config.json and a model.safetensors.")
    _add_missing_card(Path(folder), repo_id, CardInfo())
    files = _list_files(Path(folder))
    if tokenizer is None:
        return files
    resolve_tokenizer(folder, tokenizer).save_pretrained(temporary)
    return {name: path for name, path in files.items() if name not in TOKENIZER_FILES} | _list_files(temporary)


def _save_model(model: PreTrainedModel, repo_id: str, tokenizer: TokenizerArgument, folder: Path) -> dict[str, Path]:
    """Save a loaded model with its tokenizer and a card into `folder`. Returns the files to upload."""
    check_model_object(model)
    if head_of(type(model)).takes_text:
        resolve_tokenizer(model, tokenizer).save_pretrained(folder)
    with without_transformers_bars():
        model.save_pretrained(folder)
    copy_card_if_unchanged(model.name_or_path, folder, repo_id)
    _add_missing_card(folder, repo_id, CardInfo(base_model=model.name_or_path))
    return _list_files(folder)


def _add_missing_card(folder: Path, repo_id: str, info: CardInfo) -> None:
    """Write a card if the folder has none and holds one of tercet's models."""
    if (folder / CARD).exists():
        return
    model_type = (read_json_file(str(folder), "config.json") or {}).get("model_type")
    if any(model_type == config.model_type for config in CONFIGS.values()):
        write_card(str(folder), repo_id, info)


def _list_files(folder: Path) -> dict[str, Path]:
    """Return the files of `folder` that may be uploaded, by name."""
    names = [path.name for path in folder.glob("*") if matches(path.name, _UPLOADED_FILES)]
    names += {path.name for path in folder.glob("tercet_*.py")}.intersection(code_files(folder))
    return {name: folder / name for name in (*names, *_IN_SUBFOLDERS) if (folder / name).is_file()}


def _commit(files: dict[str, Path], repo_id: str) -> None:
    """Upload `files`, and delete the files of an earlier model, which would be loaded with or instead of them."""
    remote_files = HfApi().list_repo_files(repo_id)
    operations = [CommitOperationAdd(name, path) for name, path in sorted(files.items()) if name != CARD]
    if CARD in files:
        card = files[CARD].read_text("utf-8")
        if CARD in remote_files and not is_edited(card) and is_edited(_download_card(repo_id)):
            logger.warning(f"The card of {repo_id} was edited on the Hub, so the generated card is not uploaded.")
        else:
            operations.append(CommitOperationAdd(CARD, set_model_name(card, repo_id).encode()))
    earlier = [name for name in remote_files if matches(name, _MODEL_FILES)]
    outdated = sorted({*earlier, *outdated_files(remote_files, files.__contains__)} - set(files))
    operations += map(CommitOperationDelete, outdated)
    HfApi().create_commit(repo_id, operations, commit_message="Upload the model, its tokenizer and its card")
    if removed := [name for name in outdated if not name.endswith(".py")]:
        logger.info(f"Removed with the earlier model, and kept in the repository's history: {', '.join(removed)}")


def _download_card(repo_id: str) -> str:
    return Path(HfApi().hf_hub_download(repo_id, CARD)).read_text("utf-8", errors="replace")


def _push_command(folder: str, repo_id: str, private: bool, overwrite: bool) -> str:
    command = ["tercet", "push", folder, repo_id]
    if private is False:
        command.append("--public")
    if overwrite:
        command.append("--overwrite")
    return shlex.join(command)


@contextmanager
def _explain_errors(repo_id: str, advice: str = "") -> Iterator[None]:
    """Turn any error of the Hub's client into a `TercetError` that names the cause."""
    try:
        yield
    except TercetError:
        raise
    except Exception as error:  # the client's errors share no base class, and its HTTP library depends on its version
        status = status_of(error)
        detail = " ".join(str(error).split())[:200].rstrip(".")
        cause = _HTTP_CAUSES.get(status or 0) or f"{type(error).__name__}: {detail}"
        if "Invalid metadata" in cause:
            cause += ". Correct the metadata at the top of that file"
        elif status is None or status >= 500:
            cause += ". Check the connection, and try again"
        raise TercetError(f"Cannot upload to {repo_id}: {cause}.{advice}") from error
