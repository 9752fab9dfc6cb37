"""Reads what a sentence-transformers model does after its encoder, as fields of tercet's config."""

import json
from typing import Any

from ..errors import TercetError
from ..hub.download import read_json_file
from ..modeling.backbone.sentence_files import POOLING_FLAGS
from ..utils.hub_files import find_file

_SUPPORTED = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])


def read_sentence_fields(name: str, positions: int) -> dict[str, Any]:
    """Return the config fields of a folder or a Hub model. A model that is not for sentence-transformers has none.

    What tercet cannot reproduce is only recorded here, since the encoder can still be fine-tuned for any task.
    """
    modules = _read_modules(name)
    if not modules:
        return {}
    kinds = [kind for kind, _ in modules]
    if kinds not in _SUPPORTED:
        return _unsupported(f"the modules {', '.join(kinds)}")
    poolings = _poolings(read_json_file(name, f"{modules[1][1]}/config.json") or {})
    if len(poolings) != 1 or poolings[0] not in POOLING_FLAGS:
        return _unsupported(f"the pooling {' and '.join(poolings) or 'of a missing config'}")
    settings = read_json_file(name, "config_sentence_transformers.json") or {}
    if (settings.get("prompts") or {}).get(settings.get("default_prompt_name")):
        return _unsupported("a default prompt")
    if settings.get("truncate_dim"):
        return _unsupported("a truncate_dim")

    encoder = read_json_file(name, "sentence_bert_config.json") or {}
    tokenizer_length = (read_json_file(name, "tokenizer_config.json") or {}).get("model_max_length")
    return {
        "sentence_pooling": poolings[0],
        "sentence_normalize": "Normalize" in kinds,
        "sentence_lowercase": bool(encoder.get("do_lower_case")),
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
