"""Writes a model's code beside its weights, so that the folder loads where tercet is not installed.

transformers finds remote code only in files that lie side by side. So each module is copied under a flat name, and
its relative imports are rewritten. An import of a module that the folder does not get is pointed at `standalone.py`.
"""

import re
from pathlib import Path

from .configuration.base_config import TercetConfig
from .configuration.heads import HEADS, Head

_PACKAGE = Path(__file__).parent
_PREFIX = "tercet_"  # keeps the copies from replacing a user's own files
_ENTRY = "tercet_portable"  # the file that `auto_map` names
_RELATIVE_IMPORT = re.compile(r"^( *)from (\.+)([\w.]+) import", flags=re.MULTILINE)
_ENTRY_TEXT = '''"""Names the classes of this model. transformers loads this file and the files that it imports."""

{imports}

# To save a model again, transformers copies the file of its config's class, and all that this file imports.
{config}.__module__ = __name__
{config}.register_for_auto_class()
'''


def modules_of(config: TercetConfig, head: Head) -> list[str]:
    """Return the modules that a folder gets, as paths within the package."""
    left_out = {"private_uploads", "model_saving"}
    if not config.part_files:
        left_out.add("part_files")
    found = ["standalone", f"configuration/{config.family}_config"]
    found += {f"modeling/models/{name.partition('.')[0]}" for name in _model_classes(config).values()}
    found += {f"pipelines/{name.partition('.')[0]}" for name in head.own_pipelines.values()}
    for module in found:
        path = _PACKAGE / f"{module}.py"
        for _, dots, name in _RELATIVE_IMPORT.findall(path.read_text("utf-8")):
            other = path.parents[len(dots) - 1].joinpath(*name.split(".")).relative_to(_PACKAGE)
            if other.name not in left_out and other.as_posix() not in found:
                found.append(other.as_posix())
    return found


def describe_code(config: TercetConfig, head: Head) -> None:
    """Record in the config where the copied classes are, for the `Auto*` classes and for `pipeline`."""
    config.auto_map = {auto: _in_entry(name) for auto, name in _auto_classes(config).items()}
    config.custom_pipelines = {
        task: {"impl": _in_entry(name), "pt": [head.auto_class]} for task, name in head.own_pipelines.items()
    }


def code_of(config: TercetConfig, head: Head) -> dict[str, str]:
    """Return the text of each file of a folder's code, by the file's name."""
    paths = {Path(module).name: _PACKAGE / f"{module}.py" for module in modules_of(config, head)}

    def flat_import(match: re.Match[str]) -> str:
        module = match[3].rpartition(".")[2]
        return f"{match[1]}from .{_PREFIX}{module if module in paths else 'standalone'} import"

    code = {_PREFIX + path.name: _RELATIVE_IMPORT.sub(flat_import, path.read_text("utf-8")) for path in paths.values()}
    classes = sorted({*_auto_classes(config).values(), *head.own_pipelines.values()})
    imports = "\n".join(f"from .{_PREFIX}{name.replace('.', ' import ')}" for name in classes)
    return code | {f"{_ENTRY}.py": _ENTRY_TEXT.format(imports=imports, config=_config_name(config))}


def _config_name(config: TercetConfig) -> str:
    """Return the name of the family's config class, also for a user's subclass of that."""
    return next(base.__name__ for base in type(config).__mro__ if "family" in vars(base))


def _model_classes(config: TercetConfig) -> dict[str, str]:
    return {head.auto_class: head.classes[config.family] for head in HEADS if config.family in head.classes}


def _auto_classes(config: TercetConfig) -> dict[str, str]:
    """Return the "module.Class" that each `Auto*` class loads. Every head is there, so that any can be fine-tuned."""
    return {"AutoConfig": f"{config.family}_config.{_config_name(config)}"} | _model_classes(config)


def _in_entry(name: str) -> str:
    return f"{_ENTRY}.{name.partition('.')[2]}"
