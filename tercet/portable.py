"""Writes a model's code beside its weights, so that the folder loads where tercet is not installed.

transformers finds remote code only in files that lie side by side. So each module is copied under a flat name, with
its relative imports rewritten. A copy can save itself in the same way, since flattening a flat name changes nothing.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from .configuration.base_config import TercetConfig
from .configuration.family_configs import CONFIGS
from .configuration.heads import HEADS

if TYPE_CHECKING:
    # These modules are copied, with all that they import. `write_code` and transformers read the lines below as text.
    from .modeling.models.bert_heads import BertWithClassifier  # noqa: F401
    from .modeling.models.forecast import TercetForecastModel  # noqa: F401
    from .modeling.models.gpt import TercetGPTModel  # noqa: F401
    from .modeling.models.seq2seq import TercetSeq2SeqModel  # noqa: F401
    from .pipelines.question_answering import QuestionAnsweringPipeline  # noqa: F401
    from .pipelines.text_to_text import TranslationPipeline  # noqa: F401


def _auto_classes(config_class: type[TercetConfig]) -> dict[str, str]:
    """Return the "module.Class" that each `Auto*` class loads for one family."""
    family = config_class.family
    models = {head.auto_class: head.classes[family] for head in HEADS if family in head.classes}
    return {"AutoConfig": f"{family}_config.{config_class.__name__}", **models}


AUTO_CLASSES = {config_class.model_type: _auto_classes(config_class) for config_class in CONFIGS.values()}

_PREFIX = "tercet_"  # keeps the copies from replacing, or shadowing, a user's own files
_RELATIVE_IMPORT = re.compile(r"^( *)from (\.+)([\w.]+) import", flags=re.MULTILINE)


def describe_code(config: TercetConfig, model_name: str) -> None:
    """Record in the config where the copied classes are, for the `Auto*` classes and for `pipeline`."""
    config.auto_map = {auto: _PREFIX + reference for auto, reference in AUTO_CLASSES[config.model_type].items()}
    config.custom_pipelines = {
        task: {"impl": _PREFIX + reference, "pt": [head.auto_class]}
        for head in HEADS
        if head.class_name(config.family) == model_name
        for task, reference in head.own_pipelines.items()
    }


def write_code(folder: Path) -> None:
    """Copy this module, and all that it imports from the package, into `folder`."""
    for name, path in find_modules(Path(__file__)).items():
        source = path.read_text(encoding="utf-8")
        flat_source = _RELATIVE_IMPORT.sub(lambda match: f"{match[1]}from .{_flat_name(match[3])} import", source)
        (folder / f"{name}.py").write_text(flat_source, encoding="utf-8")


def find_modules(start: Path) -> dict[str, Path]:
    """Find `start` and every module that it reaches through relative imports. Returns their paths by flat name."""
    waiting = [start]
    found: dict[str, Path] = {}
    while waiting:
        path = waiting.pop()
        name = _flat_name(path.stem)
        if found.get(name) == path:
            continue
        if name in found:
            raise RuntimeError(f"{found[name]} and {path} would both be copied as {name}.py. Rename one of them.")
        found[name] = path
        for _, dots, module in _RELATIVE_IMPORT.findall(path.read_text(encoding="utf-8")):
            waiting.append(path.parents[len(dots) - 1].joinpath(*module.split(".")).with_suffix(".py"))
    return found


def _flat_name(module: str) -> str:
    return _PREFIX + module.rpartition(".")[2].removeprefix(_PREFIX)
