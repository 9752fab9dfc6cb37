"""Defines the base class of every model, which initializes, loads and saves the weights."""

import os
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
from ...portable import describe_code, write_code
from ..layers.position_embeddings import SinusoidalPositions, sinusoids
from .sentence_files import write_sentence_files
from .upload_files import complete_upload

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
        if kwargs.get("trust_remote_code") and (name := pretrained_model_name_or_path):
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
        super().save_pretrained(save_directory, *args, **kwargs)
        if kwargs.get("is_main_process", True):
            self._write_code(Path(save_directory))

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
        return super()._upload_modified_files(working_dir, repo_id, *args, **kwargs)
