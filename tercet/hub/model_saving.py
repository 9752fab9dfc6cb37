"""Makes a model's `save_pretrained` and `push_to_hub` deliver a whole model: with its code, tokenizer and card.

This module stays in the package. The code in a saved folder has the class of `standalone.py` in its place.
"""

import json
import os
import re
import shutil
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from huggingface_hub import CommitOperationDelete, HfApi, ModelCard
from transformers import PreTrainedModel
from transformers.utils import cached_file

from ..configuration.heads import head_of
from ..errors import TercetError
from ..portable import code_of, describe_code
from ..storage.code_checksums import ENTRY, edited_code, record_checksums, recorded_checksums, warn_of_edited_code
from ..storage.own_files import code_files
from ..utils.file_modes import follow_umask, is_readable_file
from .earlier_versions import check_replaceable, outdated_files, uploaded_weights, weights_ever_in, with_its_start
from .file_names import CARD, TOKENIZER_FILES
from .files import find_in_origin
from .model_card import copy_card_if_unchanged, pipeline_tag
from .private_uploads import open_for_saving, open_repository
from .trust_file import write_trust

_TEMPLATE_MARK = "This model card has been automatically generated."  # in the blank card that transformers writes


class SavingModel(PreTrainedModel):
    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Load a model as transformers does, and warn if the model's own copy of this code was edited."""
        name, folder = pretrained_model_name_or_path, None
        if name and os.path.isdir(name):
            folder = Path(name, kwargs.get("subfolder") or "")
            for weights in folder.glob("model*.safetensors"):
                if re.fullmatch(r"model(-\d+-of-\d+)?", weights.stem):
                    is_readable_file(weights)  # transformers would report weights that may not be read as missing
        elif name and kwargs.get("trust_remote_code"):  # the user expects the repository's code to run
            folder = _fetch_code(name, kwargs)
        loaded = super().from_pretrained(name, *args, **kwargs)
        if folder:
            warn_of_edited_code(folder, (loaded[0] if isinstance(loaded, tuple) else loaded).config.part_files)
        return loaded

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the weights, the config, and the code that loads both where tercet is not installed."""
        describe_code(self.config, head_of(type(self)))
        folder = Path(save_directory)
        is_main_process = kwargs.get("is_main_process", True)
        overwrite = kwargs.pop("overwrite", False)
        if is_main_process and (edited := edited_code(folder)):
            raise TercetError(
                f"The code in {folder} was edited ({', '.join(edited)}), and saving there would replace the edit. "
                "Save to another folder, or delete the edited files."
            )
        if kwargs.get("push_to_hub") and is_main_process:
            kwargs = open_for_saving(folder, kwargs)
            if not overwrite:
                self._check_replaceable(kwargs["repo_id"], kwargs, os.fspath(folder))
        earlier_code = set(folder.glob("tercet_*.py")) & {folder / name for name in code_files(folder)}
        before = _weight_files(folder)
        try:
            super().save_pretrained(save_directory, *args, **kwargs)
        finally:  # the upload may fail after the weights are saved
            if written := _weight_files(folder) - before:
                follow_umask(folder, [path for path, *_ in written])
        if is_main_process:
            for path in earlier_code:
                path.unlink()
            self._write_code(folder)

    def _write_code(self, folder: Path) -> None:
        self.write_own_files(folder)
        record_checksums(folder, {path.name for path in folder.glob("tercet_*.py")}.intersection(code_files(folder)))

    def write_own_files(self, folder: Path) -> None:
        """Write the files that transformers does not know of. A subclass adds its own."""
        for name, code in code_of(self.config, head_of(type(self))).items():
            (folder / name).write_text(code, "utf-8")
        write_trust(self, folder)

    def push_to_hub(self, repo_id: str, *, private: bool = True, overwrite: bool = False, **options: Any) -> Any:
        """Upload the model as transformers does, with its code, its tokenizer and its card.

        Args:
            repo_id: The repository, as NAME or OWNER/NAME. It is created if it does not exist.
            private: Only False creates a public repository, or uploads to one.
            overwrite: Whether to replace an unrelated model that the repository holds.
            **options: The options of transformers' `push_to_hub`.
        """
        repo_id = open_repository(repo_id, private, options.get("token"))
        if not overwrite:
            self._check_replaceable(repo_id, options)
        return super().push_to_hub(repo_id, private=private, **options)

    def _check_replaceable(self, repo_id: str, options: dict[str, Any], *folders: str) -> None:
        if options.get("create_pr"):  # which replaces nothing until the owner agrees
            return
        check_replaceable(
            repo_id,
            type(self).__name__,
            [*folders, *with_its_start(self.name_or_path)],
            "Choose another name, or pass overwrite=True to replace it.",
            uploaded=uploaded_weights(self),
            revision=options.get("revision"),
            token=options.get("token"),
        )

    def _upload_modified_files(self, working_dir: str, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        """Add the code, tokenizer and card to an upload. `push_to_hub` and `save_pretrained` both upload here."""
        folder = Path(working_dir)
        self._write_code(folder)
        self._add_tokenizer(folder)
        self._add_card(folder, repo_id)
        commit = super()._upload_modified_files(working_dir, repo_id, *args, **kwargs)
        uploaded_weights(self).update(weights_ever_in(folder))
        _delete_outdated_files(folder, repo_id, commit.pr_revision or kwargs.get("revision"), kwargs.get("token"))
        return commit

    def _add_tokenizer(self, folder: Path) -> None:
        """Copy the tokenizer from where the model was loaded, unless the size of the vocabulary has changed."""
        if (folder / "tokenizer_config.json").exists() or not head_of(type(self)).takes_text:
            return
        config = find_in_origin(self.config.name_or_path, "config.json")
        if config and json.loads(config.read_bytes()).get("vocab_size") == self.config.vocab_size:
            for filename in TOKENIZER_FILES:
                if path := find_in_origin(self.config.name_or_path, filename):
                    shutil.copyfile(path, folder / filename)
        if not (folder / "tokenizer_config.json").exists():
            warnings.warn(
                "This model has no tokenizer of its own on disk. Call tokenizer.push_to_hub too.", stacklevel=1
            )

    def _add_card(self, folder: Path, repo_id: str) -> None:
        """Replace transformers' blank card with the model's card, or else add the task. Any other card stays."""
        path = folder / CARD
        is_blank = path.exists() and _TEMPLATE_MARK in path.read_text("utf-8")
        if is_blank and not copy_card_if_unchanged(self.config.name_or_path, folder, repo_id):
            card = ModelCard.load(path)
            card.data.pipeline_tag = pipeline_tag(self.config)
            card.save(path)


def _fetch_code(repo_id: str, options: dict[str, Any]) -> Path | None:
    """Download the code of a model on the Hub, without running it. Returns its folder in the cache."""
    place = {key: options[key] for key in options.keys() & {"revision", "subfolder", "cache_dir", "token"}}
    with suppress(OSError):  # the model may have no code
        fetch = partial(cached_file, repo_id, local_files_only=options.get("local_files_only", False), **place)
        entry = Path(fetch(ENTRY))
        for name in recorded_checksums(entry):
            if re.fullmatch(r"tercet_\w+\.py", name):
                fetch(name)
        return entry.parent
    return None


def _delete_outdated_files(folder: Path, repo_id: str, revision: str | None, token: Any) -> None:
    """Delete the files of an earlier model that the upload of `folder` has left. transformers only adds files."""
    api = HfApi(token=token)
    outdated = outdated_files(api.list_repo_files(repo_id, revision=revision), lambda name: (folder / name).exists())
    if outdated:
        operations = [CommitOperationDelete(name) for name in outdated]
        api.create_commit(repo_id, operations, revision=revision, commit_message="Delete the earlier model's files")


def _weight_files(folder: Path) -> set[tuple[Path, int, int]]:
    """Return the weight files in a folder, each with what changes when it is written again."""
    states = {path: path.lstat() for path in folder.glob("model*.safetensors")}
    return {(path, state.st_ino, state.st_mtime_ns) for path, state in states.items()}
