"""Saves the code of a user's own parts and subclass with a model, and runs it when the model is loaded with trust.

The `architectures` in the config of a subclass hold two names: its own, and that of the class that it extends.
"""

import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from transformers import PreTrainedConfig
from transformers.utils import cached_file

from ...configuration.part_code import NotPortable, extract_parts
from ...configuration.plugins import PartFile, remember_file, run_part_file
from ...errors import TercetError
from ...hub.model_saving import SavingModel
from .own_forward import fit_for_training

_LOCATION_OPTIONS = ("revision", "subfolder", "cache_dir", "token", "local_files_only")
_LIBRARIES = ("tercet", "transformers", "transformers_modules", "torch", "builtins")
_SUBCLASSES: dict[str, type] = {}  # the users' classes that this process has defined, by name


def is_users(definition: Any) -> bool:
    """Return whether a user wrote this class or function."""
    return definition.__module__.partition(".")[0] not in _LIBRARIES


def saved_class(settings: Mapping[str, Any], kind: type) -> Any:
    """Return the user's subclass of `kind` that a saved config names, or else `kind`."""
    name, *bases = settings.get("architectures") or [""]
    if bases != [kind.__name__]:
        return kind
    if name in _SUBCLASSES:
        return _SUBCLASSES[name]
    if file_name := (settings.get("part_files") or {}).get(name):
        cure = f"If you trust the file {file_name}, pass it as --parts FILE. In Python, pass trust_remote_code=True."
    else:
        cure = "That code was not saved. Define the class first, or pass its file as --parts FILE."
    raise TercetError(f"This model is a {name}, which is code that the model's author wrote. {cure}")


class ModelWithParts(SavingModel):
    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if is_users(cls):
            _SUBCLASSES[cls.__name__] = cls
            remember_file(cls, cls.__name__)
            cls._auto_class = None  # or transformers would copy the whole file, and name it in `auto_map`
            if is_users(cls.forward):
                cls.forward = fit_for_training(cls.forward)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Load a model as transformers does. With `trust_remote_code=True`, first run the files of its own code."""
        name, kind = pretrained_model_name_or_path, cls
        if name and kwargs.get("trust_remote_code"):
            options = {key: kwargs[key] for key in _LOCATION_OPTIONS if key in kwargs}
            settings = PreTrainedConfig.get_config_dict(name, **options)[0]
            files = settings.get("part_files") or {}
            for file in dict.fromkeys(files.values()):
                path = cached_file(name, file, _raise_exceptions_for_missing_entries=False, **options)
                if path is None:
                    parts = " and ".join(repr(part) for part in files if files[part] == file)
                    raise TercetError(f"{name} lacks {file}, the code of its part {parts}.")
                run_part_file(path)
            kind = saved_class(settings, cls)
        elif "trust_remote_code" in kwargs and isinstance(kwargs.get("config"), PreTrainedConfig):  # an `Auto*` class
            kind = saved_class(vars(kwargs["config"]), cls)
        loaded = super(ModelWithParts, kind).from_pretrained(name, *args, **kwargs)
        config = (loaded[0] if isinstance(loaded, tuple) else loaded).config
        if (config.architectures or [])[1:] == [kind.__name__]:
            message = f"This model was saved as a {config.architectures[0]}. A {kind.__name__} lacks what that adds."
            warnings.warn(message, stacklevel=1)
            config.architectures = [kind.__name__]
        return loaded

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save the weights, the config, and the code that loads both where tercet is not installed."""
        # A subclass whose code cannot be saved gets an empty table, so that the folder's code refuses to load it.
        self.config.part_files = _collect_part_files(self)[0] or ({} if _own_class(self) else None)
        super().save_pretrained(save_directory, *args, **kwargs)

    def write_own_files(self, folder: Path) -> None:
        super().write_own_files(folder)
        for file, code in _collect_part_files(self)[1].items():
            (folder / file).write_bytes(code)
        if (own := _own_class(self)) and (folder / "config.json").exists():
            names = (one.__name__ for one in (*own.__mro__, *type(self.config).__mro__) if not is_users(one))
            base = next(name for name in names if re.match("Tercet(Bert|GPT|Seq2Seq|Forecast)", name))
            self.config.architectures = [own.__name__, base.replace("Config", "Model")]
            self.config.to_json_file(folder / "config.json")


def _own_class(model: ModelWithParts) -> type | None:
    """Return the user's class of a model, also if a library has wrapped that class in another, as FSDP does."""
    return next((kind for kind in type(model).__mro__ if "_part_file" in vars(kind)), None)


def _collect_part_files(model: ModelWithParts) -> tuple[dict[str, str], dict[str, bytes]]:
    """Find the user's classes in a model. Returns the file name of each that can be saved, and each file's code."""
    classes = {_own_class(model) or type(model), *map(type, model.modules())}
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
            cure = "To load the model elsewhere, put the class into a file of its own, and pass that as --parts."
            warnings.warn(f"The code of {names} is not saved with the model: {reason}. {cure}", stacklevel=1)
            continue
        while code_by_file.setdefault(file_name, code) != code:  # a different file has this name
            file_name = file_name.removesuffix(".py") + "_.py"
        if code != whole:
            message = f"{file_name} holds the code of {names}, with what that uses. The rest of its file is not saved."
            warnings.warn(message, stacklevel=1)
        file_by_part |= dict.fromkeys(parts, file_name)
    return dict(sorted(file_by_part.items())), code_by_file
