"""Writes a model's code beside its weights, so that the folder loads where tercet is not installed.

transformers finds remote code only in files that lie side by side. So each module is copied under a flat name, and
its relative imports are rewritten. An import of a module that the folder does not get is pointed at `standalone.py`.
"""

import re
from pathlib import Path

from .configuration.base_config import TercetConfig
from .configuration.family_configs import CONFIGS
from .configuration.heads import (
    BASE,
    HEADS,
    MASKED_LM,
    MULTIPLE_CHOICE,
    NEXT_SENTENCE,
    PRETRAINING,
    QUESTION_ANSWERING,
    SEQ2SEQ_LM,
    TOKEN_CLASSIFICATION,
    Head,
)

# The modules that travel, as paths within the package. No two may have the same file name.
_ALWAYS = (
    *("errors", "standalone", "configuration/base_config", "configuration/parts", "configuration/stock_names"),
    *("modeling/backbone/pretrained", "modeling/backbone/stack", "modeling/backbone/block"),
    *("modeling/attention/multi_head", "modeling/attention/attention_functions", "modeling/attention/visibility"),
    *("modeling/layers/dropout", "modeling/layers/feed_forward", "modeling/layers/norms"),
    *("modeling/layers/position_embeddings", "modeling/losses/loss_terms", "modeling/losses/linear_cross_entropy"),
)
_GENERATION = ("modeling/generation/generation_mixin", "modeling/generation/kv_cache", "modeling/generation/search")
_BY_FAMILY = {
    "bert": ("configuration/bert_config", "modeling/models/bert", "modeling/models/bert_heads"),
    "gpt": ("configuration/gpt_config", "modeling/models/gpt", *_GENERATION),
    "seq2seq": ("configuration/seq2seq_config", "modeling/models/seq2seq", *_GENERATION),
    "forecast": ("configuration/forecast_config", "modeling/models/forecast"),
}
_PIPELINE = ("pipelines/chunked", "tokenization/templates", "configuration/saved_facts")
_BY_HEAD = {
    ("bert", BASE): ("modeling/models/bert_pretraining", "modeling/backbone/sentence_files"),
    ("bert", MASKED_LM): ("modeling/models/bert_pretraining",),
    ("bert", NEXT_SENTENCE): ("modeling/models/bert_pretraining",),
    ("bert", PRETRAINING): ("modeling/models/bert_pretraining",),
    ("bert", MULTIPLE_CHOICE): ("modeling/models/bert_multiple_choice",),
    ("bert", QUESTION_ANSWERING): (*_PIPELINE, "pipelines/question_answering"),
    ("gpt", TOKEN_CLASSIFICATION): ("modeling/models/gpt_tagging",),
    ("seq2seq", SEQ2SEQ_LM): (
        *(*_PIPELINE, "pipelines/text_to_text", "tokenization/boundaries", "tokenization/sentences"),
        *("translation/text/text_engine", "translation/text/text_translator"),
        *("translation/text/placeholders", "translation/text/protected_text", "configuration/task_facts"),
    ),
}
_BY_PATTERN = {
    "window": ("modeling/attention/window_attention", "modeling/attention/window_cache"),
    "lsh": ("modeling/attention/lsh_attention",),
}
_FOR_OWN_CODE = (
    *("modeling/backbone/part_files", "modeling/backbone/own_forward"),
    *("configuration/plugins", "configuration/part_code"),
)

_PACKAGE = Path(__file__).parent
_PREFIX = "tercet_"  # keeps the copies from replacing a user's own files
_ENTRY = "tercet_portable"  # the file that `auto_map` names
_RELATIVE_IMPORT = re.compile(r"^( *)from \.+([\w.]+) import (.*)", flags=re.MULTILINE)
_ENTRY_TEXT = '''"""Names the classes of this model. transformers loads this file and the files that it imports."""

{imports}

# To save a model again, transformers copies the file of its config's class, and all that this file imports.
{config}.__module__ = __name__
{config}.register_for_auto_class()
'''


def modules_of(config: TercetConfig, head: Head) -> list[str]:
    """Return the modules that a folder gets, as paths within the package."""
    return [
        *_ALWAYS,
        *_BY_FAMILY[config.family],
        *_BY_HEAD.get((config.family, head), ()),
        *_BY_PATTERN.get(config.attention_pattern, ()),
        *(("modeling/backbone/ngram_part",) if config.ngram_shape else ()),
        *(() if config.part_files is None else _FOR_OWN_CODE),
    ]


def describe_code(config: TercetConfig, head: Head) -> None:
    """Record in the config where the copied classes are, for the `Auto*` classes and for `pipeline`."""
    config.auto_map = {auto: _in_entry(name) for auto, name in _auto_classes(config, head).items()}
    config.custom_pipelines = {
        task: {"impl": _in_entry(name), "pt": [head.auto_class]} for task, name in head.own_pipelines.items()
    }


def code_of(config: TercetConfig, head: Head) -> dict[str, str]:
    """Return the text of each file of a folder's code, by the file's name."""
    paths = {Path(module).name: _PACKAGE / f"{module}.py" for module in modules_of(config, head)}

    def flat_import(match: re.Match[str]) -> str:
        indent, module, names = match[1], match[2].rpartition(".")[2], match[3]
        if indent and module not in paths:  # runs only if the model is loaded with another attention pattern
            return f'{indent}raise ImportError("This folder was saved without {module}. Install tercet.")'
        return f"{indent}from .{_PREFIX}{module if module in paths else 'standalone'} import {names}"

    code = {_PREFIX + path.name: _RELATIVE_IMPORT.sub(flat_import, path.read_text("utf-8")) for path in paths.values()}
    classes = sorted({*_auto_classes(config, head).values(), *head.own_pipelines.values()})
    imports = "\n".join(f"from .{_PREFIX}{name.replace('.', ' import ')}" for name in classes)
    return code | {f"{_ENTRY}.py": _ENTRY_TEXT.format(imports=imports, config=CONFIGS[config.family].__name__)}


def _auto_classes(config: TercetConfig, head: Head) -> dict[str, str]:
    """Return the "module.Class" that each `Auto*` class loads, for every head whose module the folder gets."""
    modules = modules_of(config, head)
    classes = {one.auto_class: one.classes[config.family] for one in HEADS if config.family in one.classes}
    kept = {auto: name for auto, name in classes.items() if f"modeling/models/{name.partition('.')[0]}" in modules}
    return {"AutoConfig": f"{config.family}_config.{CONFIGS[config.family].__name__}", **kept}


def _in_entry(name: str) -> str:
    return f"{_ENTRY}.{name.partition('.')[2]}"
