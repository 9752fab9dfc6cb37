"""Reads what a sentence-transformers model does after its encoder, as fields of tercet's config."""

import json
from typing import Any

from ..errors import TercetError
from ..hub.download import read_json_file
from ..hub.files import find_file
from ..modeling.backbone.sentence_files import POOLING_FLAGS

_SUPPORTED = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
_DOCUMENT_PROMPTS = ("document", "passage", "corpus")


def read_sentence_fields(name: str, positions: int) -> dict[str, Any]:
    """Return the config fields of a folder or a Hub model. A model that is not for sentence-transformers has none.

    What tercet cannot reproduce is only recorded here, since the encoder can still be fine-tuned for any task.
    """
    modules = _read_modules(name)
    if not modules:
        return {}
    settings = read_json_file(name, "config_sentence_transformers.json")
    prompts = {} if settings is None else _prompt_fields(name, settings)
    return prompts | _module_fields(name, modules, settings or {}, positions)


def _prompt_fields(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the prompts. One that is named `passage` or `corpus` also serves for a missing `document`."""
    written = settings.get("prompts") or {}
    if not isinstance(written, dict) or not all(isinstance(text, str | None) for text in written.values()):
        raise TercetError(f"In the config_sentence_transformers.json of {name}, each prompt must be a named text.")
    document = next((written[use] for use in _DOCUMENT_PROMPTS if use in written), "")
    prompts = {use: text or "" for use, text in (written | {"document": document}).items()}
    if not any(prompts.values()):
        return {"sentence_prompts": None, "sentence_default_prompt": None}
    default = settings.get("default_prompt_name")
    return {"sentence_prompts": prompts, "sentence_default_prompt": default if default in prompts else None}


def _module_fields(
    name: str, modules: list[tuple[str, str]], settings: dict[str, Any], positions: int
) -> dict[str, Any]:
    kinds = [kind for kind, _ in modules]
    if kinds not in _SUPPORTED:
        return _unsupported(f"the modules {', '.join(kinds)}")
    pooling_settings = read_json_file(name, f"{modules[1][1]}/config.json") or {}
    poolings = _poolings(pooling_settings)
    if len(poolings) != 1 or poolings[0] not in POOLING_FLAGS:
        return _unsupported(f"the pooling {' and '.join(poolings) or 'of a missing config'}")
    if settings.get("truncate_dim"):
        return _unsupported("a truncate_dim")

    encoder = read_json_file(name, "sentence_bert_config.json") or {}
    tokenizer_length = (read_json_file(name, "tokenizer_config.json") or {}).get("model_max_length")
    return {
        "sentence_pooling": poolings[0],
        "sentence_normalize": "Normalize" in kinds,
        "sentence_lowercase": bool(encoder.get("do_lower_case")),
        "sentence_pools_prompt": bool(pooling_settings.get("include_prompt", True)),
        "trained_length": int(min(positions, encoder.get("max_seq_length") or tokenizer_length or positions)),
    }


def _unsupported(what: str) -> dict[str, Any]:
    return {"sentence_pooling": None, "sentence_unsupported": what}


def _read_modules(name: str) -> list[tuple[str, str]]:
    """Return the class and the subfolder of each module. A class from another package keeps its full name."""
    if (path := find_file(name, "modules.json")) is None:
        return []
    try:
        modules = [(str(module["type"]), str(module["path"])) for module in json.loads(path.read_bytes())]
    except (ValueError, TypeError, KeyError) as error:
        raise TercetError(f"The modules.json of {name} is damaged: {error!r}.") from error
    return [
        (kind.rpartition(".")[2] if kind.startswith("sentence_transformers.") else kind, folder)
        for kind, folder in modules
    ]


def _poolings(settings: dict[str, Any]) -> list[str]:
    """Return the poolings that the config of a Pooling module names, in its new form or as its older flags."""
    if modes := settings.get("pooling_mode"):
        return [modes] if isinstance(modes, str) else list(modes)
    names = {flag: name for name, flag in POOLING_FLAGS.items()}
    return [names.get(flag, flag) for flag, is_on in settings.items() if flag.startswith("pooling_mode_") and is_on]
