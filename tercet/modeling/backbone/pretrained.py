"""Defines the base class of every model, which initializes, loads and saves the weights."""

import os
import re
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.utils import cached_file

from ...configuration.base_config import TercetConfig
from ...configuration.plugins import collect_part_files, run_part_file
from ...errors import TercetError
from ...hub.earlier_versions import check_replaceable, weights_ever_in, with_its_start
from ...hub.private_uploads import open_for_saving, open_repository
from ...portable import describe_code, write_code
from ...utils.file_modes import follow_umask, is_readable_file
from ..layers.position_embeddings import SinusoidalPositions, sinusoids
from .sentence_files import write_sentence_files
from .upload_files import complete_upload, delete_outdated_files, uploaded_weights

_DOWNLOAD_OPTIONS = ("revision", "subfolder", "cache_dir", "token", "local_files_only")


class TercetPreTrainedModel(PreTrainedModel):
    config: TercetConfig
    base_model_prefix = "model"
    supports_gradient_checkpointing = True
    _no_split_modules = ["Block"]
    _supports_sdpa = True

    def __init__(self, config: TercetConfig) -> None:
        config.check()
        super().__init__(config)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear | nn.Embedding):
            # Each module stores its own `init_std`, because this method is never called on a parent without parameters.
            init.normal_(module.weight, std=getattr(module, "init_std", self.config.initializer_range))
            if isinstance(bias := getattr(module, "bias", None), Tensor):
                init.copy_(bias, getattr(module, "init_bias", torch.zeros_like(bias)))
        elif isinstance(module, SinusoidalPositions):
            init.copy_(module.table, sinusoids(*module.table.shape))
        elif reset_parameters := getattr(module, "reset_parameters", None):  # a norm, or a user's part
            with init.guard_torch_init_functions():  # makes `torch.nn.init` skip the weights that were loaded
                reset_parameters()
        elif isinstance(bias := getattr(module, "bias", None), Tensor):
            init.zeros_(bias)

    @staticmethod
    def create_masks_for_generate(attention_mask: Tensor | None, **kwargs: Any) -> Tensor | None:
        """Keep `generate()` from expanding the padding mask for a static cache. `Visibility` expands it later."""
        return attention_mask

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Load a model as transformers does. With `trust_remote_code=True`, first run the files of its parts."""
        name = pretrained_model_name_or_path
        if name and os.path.isdir(name):
            for weights in Path(name, kwargs.get("subfolder") or "").glob("model*.safetensors"):
                if re.fullmatch(r"model(-\d+-of-\d+)?", weights.stem):
                    is_readable_file(weights)
        if name and kwargs.get("trust_remote_code"):
            options = {key: kwargs[key] for key in _DOWNLOAD_OPTIONS if key in kwargs}
            files = TercetConfig.get_config_dict(name, **options)[0].get("part_files") or {}
            for file in dict.fromkeys(files.values()):
                path = cached_file(name, file, _raise_exceptions_for_missing_entries=False, **options)
                if path is None:
                    parts = " and ".join(repr(part) for part in files if files[part] == file)
                    raise TercetError(f"{name} lacks {file}, the code of its part {parts}.")
                run_part_file(path)
        return super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the weights, the config, and the code that loads both where tercet is not installed."""
        describe_code(self.config, type(self).__name__)
        part_files, _ = collect_part_files(self.modules())
        self.config.part_files = part_files or None
        folder = Path(save_directory)
        is_main_process = kwargs.get("is_main_process", True)
        overwrite = kwargs.pop("overwrite", False)
        if kwargs.get("push_to_hub") and is_main_process:
            kwargs = open_for_saving(folder, kwargs)
            if not overwrite:
                self._check_replaceable(kwargs["repo_id"], kwargs, os.fspath(folder))
        before = _weight_files(folder)
        try:
            super().save_pretrained(save_directory, *args, **kwargs)
        finally:  # the upload may fail after the weights are saved
            if written := _weight_files(folder) - before:
                follow_umask(folder, [path for path, *_ in written])
        if is_main_process:
            self._write_code(folder)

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

    def _write_code(self, folder: Path) -> None:
        write_code(folder)
        if self.base_model is self:
            write_sentence_files(folder, self.config)
        _, code_by_file = collect_part_files(self.modules())
        for file, code in code_by_file.items():
            (folder / file).write_bytes(code)

    def _upload_modified_files(self, working_dir: str, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        """Add the code, tokenizer and card to an upload. `push_to_hub` and `save_pretrained` both upload here."""
        self._write_code(Path(working_dir))
        complete_upload(Path(working_dir), self.config, repo_id)
        commit = super()._upload_modified_files(working_dir, repo_id, *args, **kwargs)
        uploaded_weights(self).update(weights_ever_in(Path(working_dir)))
        revision = commit.pr_revision or kwargs.get("revision")
        delete_outdated_files(Path(working_dir), repo_id, revision, kwargs.get("token"))
        return commit


def _weight_files(folder: Path) -> set[tuple[Path, int, int]]:
    """Return the weight files in a folder, each with what changes when it is written again."""
    states = {path: path.lstat() for path in folder.glob("model*.safetensors")}
    return {(path, state.st_ino, state.st_mtime_ns) for path, state in states.items()}
