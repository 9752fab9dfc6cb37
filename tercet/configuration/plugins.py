"""The parts that users register, and how their files travel with a model."""

import builtins
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, TypeVar

from ..errors import TercetError, check_choice

Class = TypeVar("Class", bound=type)

BUILT_IN = {
    "attention_pattern": ("full", "window", "lsh"),
    "feed_forward": ("plain", "gated"),
    "position_encoding": ("sinusoidal", "learned", "rotary", "none"),
}
REGISTERED: dict[str, dict[str, type]] = {field: {} for field in BUILT_IN}
_PREFIX = "tercet_part_"


@dataclass
class _Origin:
    name: str
    file: str  # in a model's folder
    source: bytes | None  # as it was when it ran; None for a class that has no file


def register_part(field: str, name: str) -> Callable[[Class], Class]:
    """A class decorator, after which `name` is a choice for that field of every config. See docs/parts.md."""
    check_choice("kind of part", field, BUILT_IN)
    if name in BUILT_IN[field]:
        raise TercetError(f"{name!r} is a built-in {field}. Give your part another name.")

    def register(part: Class) -> Class:
        path = Path(getattr(sys.modules.get(part.__module__), "__file__", None) or name)
        file = _PREFIX + re.sub(r"\W", "_", path.stem.removeprefix(_PREFIX)) + ".py"
        part._origin = _Origin(name, file, path.read_bytes() if path.suffix == ".py" and path.is_file() else None)  # type: ignore[attr-defined]
        REGISTERED[field][name] = part
        return part

    return register


def find_part(config: Any, field: str) -> type:
    if part := REGISTERED[field].get(name := getattr(config, field)):
        return part
    raise TercetError(
        f"This model needs the {field} {name!r}, which is code of its author's. If you trust the file "
        f"{(config.part_files or {}).get(name, 'that defines it')}, pass it as --parts FILE; in Python, import it "
        "or pass trust_remote_code=True."
    )


def run_part_file(path: str | Path) -> None:
    """Also where the package is absent: `import tercet` then gives the file just `register_part`."""
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise TercetError(f"Cannot read the parts in {path}: {error.strerror}.") from error

    def importing(name: str, *arguments: Any) -> Any:
        if name == "tercet" and not __name__.startswith("tercet."):  # this is the copy in a model's folder
            return SimpleNamespace(register_part=register_part)
        return builtins.__import__(name, *arguments)

    module = ModuleType(_PREFIX + Path(path).stem.removeprefix(_PREFIX))
    vars(module).update(__file__=str(path), __builtins__=vars(builtins) | {"__import__": importing})
    sys.modules[module.__name__] = module
    exec(compile(source, str(path), "exec"), vars(module))


def files_of(modules: Iterable[object]) -> tuple[dict[str, str], dict[str, bytes]]:
    """For the parts among a model's modules: each one's file, and each file's text."""
    origins = [origin for kind in set(map(type, modules)) if isinstance(origin := vars(kind).get("_origin"), _Origin)]
    sources: dict[str, bytes] = {}
    for origin in origins:
        if origin.source is None:
            warnings.warn(f"The part {origin.name!r} is in no file, so it is not saved with the model.", stacklevel=1)
            continue
        while sources.setdefault(origin.file, origin.source) != origin.source:  # another file of the same name
            origin.file = origin.file.removesuffix(".py") + "_.py"
    return {origin.name: origin.file for origin in sorted(origins, key=lambda origin: origin.name)}, sources
