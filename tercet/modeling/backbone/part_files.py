"""Saves the code of a user's own parts with a model, and runs that code when the model is loaded with trust."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from transformers import PreTrainedConfig
from transformers.utils import cached_file

from ...configuration.part_code import NotPortable, extract_parts
from ...configuration.plugins import PartFile, run_part_file
from ...errors import TercetError
from ...hub.model_saving import SavingModel

_LOCATION_OPTIONS = ("revision", "subfolder", "cache_dir", "token", "local_files_only")


class ModelWithParts(SavingModel):
    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Load a model as transformers does. With `trust_remote_code=True`, first run the files of its parts."""
        name = pretrained_model_name_or_path
        if name and kwargs.get("trust_remote_code"):
            options = {key: kwargs[key] for key in _LOCATION_OPTIONS if key in kwargs}
            files = PreTrainedConfig.get_config_dict(name, **options)[0].get("part_files") or {}
            for file in dict.fromkeys(files.values()):
                path = cached_file(name, file, _raise_exceptions_for_missing_entries=False, **options)
                if path is None:
                    parts = " and ".join(repr(part) for part in files if files[part] == file)
                    raise TercetError(f"{name} lacks {file}, the code of its part {parts}.")
                run_part_file(path)
        return super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the weights, the config, and the code that loads both where tercet is not installed."""
        self.config.part_files = _collect_part_files(self.modules())[0] or None
        super().save_pretrained(save_directory, *args, **kwargs)

    def write_own_files(self, folder: Path) -> None:
        super().write_own_files(folder)
        for file, code in _collect_part_files(self.modules())[1].items():
            (folder / file).write_bytes(code)


def _collect_part_files(modules: Iterable[object]) -> tuple[dict[str, str], dict[str, bytes]]:
    """Find the parts among a model's modules. Returns the file name of each that can be saved, and each file's code."""
    classes = {type(module) for module in modules}
    by_file: dict[tuple[str, bytes | None], dict[str, str]] = {}  # the classes' names, by the names of their parts
    for cls in sorted(classes, key=lambda cls: cls.__name__):
        if isinstance(file := vars(cls).get("_part_file"), PartFile):
            by_file.setdefault((file.file_name, file.code), {})[file.part_name] = cls.__name__
    file_by_part: dict[str, str] = {}
    code_by_file: dict[str, bytes] = {}
    for (file_name, whole), parts in by_file.items():
        names = " and ".join(map(repr, sorted(parts)))
        try:
            if whole is None:
                raise NotPortable("it is not defined in a file")
            code = extract_parts(whole, parts.values())
        except NotPortable as reason:
            cure = "To load the model elsewhere, put the part into a file of its own, and pass that as --parts."
            warnings.warn(f"The code of {names} is not saved with the model: {reason}. {cure}", stacklevel=1)
            continue
        while code_by_file.setdefault(file_name, code) != code:  # a different file has this name
            file_name = file_name.removesuffix(".py") + "_.py"
        if code != whole:
            message = f"{file_name} holds the code of {names}, with what that uses. The rest of its file is not saved."
            warnings.warn(message, stacklevel=1)
        file_by_part |= dict.fromkeys(parts, file_name)
    return dict(sorted(file_by_part.items())), code_by_file
