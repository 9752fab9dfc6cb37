"""Registers parts, which are modules that users write, and runs the files that define them."""

import builtins
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, TypeVar

from ..errors import TercetError, check_choice
from .parts import BUILT_IN, REGISTERED

Class = TypeVar("Class", bound=type)

_PREFIX = "tercet_part_"


@dataclass
class PartFile:
    part_name: str
    file_name: str  # inside a model's folder
    code: bytes | None  # read when the part was registered; None if the class is not defined in a file


def register_part(field: str, name: str) -> Callable[[Class], Class]:
    """Register your own `torch.nn.Module` class, so that any config can name it. `docs/parts.md` has the rules.

    Args:
        field: The config field: `attention_pattern`, `feed_forward`, `norm_type` or `position_encoding`.
        name: The value of that field that selects the class.

    Returns:
        A class decorator.

    Example:
        >>> @tercet.register_part("norm_type", "unit")
        ... class UnitNorm(torch.nn.Identity):
        ...     def forward(self, hidden):
        ...         return torch.nn.functional.normalize(hidden, dim=-1)
        >>> config = tercet.TercetGPTConfig(norm_type="unit")
    """
    check_choice("kind of part", field, BUILT_IN)
    if name in BUILT_IN[field]:
        raise TercetError(f"{name!r} is a built-in {field}. Give your part another name.")

    def register(part: Class) -> Class:
        remember_file(part, name)
        REGISTERED[field][name] = part
        return part

    return register


def remember_file(part: type, name: str) -> None:
    """Give a class the present text of the file that defines it, so that a model can be saved with its code."""
    path = Path(getattr(sys.modules.get(part.__module__), "__file__", None) or name)
    stem = re.sub(r"\W", "_", path.stem.removeprefix(_PREFIX))
    stem += "_" if stem in ("code", "files") else ""  # tercet's own part_code.py and part_files.py get those names
    code = path.read_bytes() if path.suffix == ".py" and path.is_file() else None
    part._part_file = PartFile(name, f"{_PREFIX}{stem}.py", code)  # type: ignore[attr-defined]


def run_part_file(path: str | Path) -> None:
    """Run a Python file that registers parts or defines subclasses of the models.

    This also works where tercet is not installed: the file's `import tercet` then gives what the folder's code defines.
    """
    try:
        code = Path(path).read_bytes()
    except OSError as error:
        raise TercetError(f"Cannot read the parts in {path}: {error.strerror}.") from error

    def import_module(name: str, *arguments: Any) -> Any:
        if name.partition(".")[0] == "tercet" and not __name__.startswith("tercet."):  # the copy in a model's folder
            copies = [module for key, module in list(sys.modules.items()) if key.startswith(f"{__package__}.")]
            return SimpleNamespace(**{key: value for module in copies for key, value in vars(module).items()})
        return builtins.__import__(name, *arguments)

    module = ModuleType(_PREFIX + Path(path).stem.removeprefix(_PREFIX))
    vars(module).update(__file__=str(path), __builtins__=vars(builtins) | {"__import__": import_module})
    sys.modules[module.__name__] = module
    exec(compile(code, str(path), "exec"), vars(module))
