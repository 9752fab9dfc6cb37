"""What makes our models `PreTrainedModel`s: how their weights start, and how they are saved."""

import os
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.utils import cached_file

from ...configuration.base_config import TercetConfig
from ...configuration.plugins import files_of, run_part_file
from ...errors import TercetError
from ...portable import describe_code, write_code
from ..layers.position_embeddings import SinusoidalPositions, sinusoids
from .upload_files import complete_upload

_WHERE = ("revision", "subfolder", "cache_dir", "token", "local_files_only")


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
            # A module carries its own `init_std`, since this method never sees a parent without parameters.
            init.normal_(module.weight, std=getattr(module, "init_std", self.config.initializer_range))
        elif isinstance(module, nn.LayerNorm | nn.RMSNorm):
            init.ones_(module.weight)
        elif isinstance(module, SinusoidalPositions):
            init.copy_(module.table, sinusoids(*module.table.shape))
        elif reset := getattr(module, "reset_parameters", None):  # in a user's part
            return reset()
        if isinstance(bias := getattr(module, "bias", None), Tensor):
            init.zeros_(bias)

    @staticmethod
    def create_masks_for_generate(attention_mask: Tensor | None, **kwargs: Any) -> Tensor | None:
        """Keeps `generate()` from expanding the padding mask for a preallocated cache: `Visibility` does that."""
        return attention_mask

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Self:
        """With `trust_remote_code=True`, the files of the model's own parts are run first."""
        if kwargs.get("trust_remote_code") and (name := pretrained_model_name_or_path):
            where = {key: kwargs[key] for key in _WHERE if key in kwargs}
            files = TercetConfig.get_config_dict(name, **where)[0].get("part_files") or {}
            for file in dict.fromkeys(files.values()):
                if (path := cached_file(name, file, _raise_exceptions_for_missing_entries=False, **where)) is None:
                    parts = " and ".join(repr(part) for part in files if files[part] == file)
                    raise TercetError(f"{name} lacks {file}, the code of its part {parts}.")
                run_part_file(path)
        return super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the weights and the config, and beside them the code that loads them without tercet."""
        describe_code(self.config, type(self).__name__)
        self.config.part_files = files_of(self.modules())[0] or None
        super().save_pretrained(save_directory, *args, **kwargs)
        if kwargs.get("is_main_process", True):
            self._write_code(Path(save_directory))

    def _write_code(self, folder: Path) -> None:
        write_code(folder)
        for file, source in files_of(self.modules())[1].items():
            (folder / file).write_bytes(source)

    def _upload_modified_files(self, working_dir: str, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        """Where `push_to_hub` and `save_pretrained(push_to_hub=True)` both make their one commit."""
        self._write_code(Path(working_dir))
        complete_upload(Path(working_dir), self.config, repo_id)
        return super()._upload_modified_files(working_dir, repo_id, *args, **kwargs)
