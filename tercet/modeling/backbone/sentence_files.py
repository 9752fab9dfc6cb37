"""Writes the files that make a saved encoder a model for sentence-transformers. Every version of it reads them."""

import json
from pathlib import Path
from typing import Any

# tercet's name for each pooling, and the flag that sentence-transformers has for it
POOLING_FLAGS = {"mean": "pooling_mode_mean_tokens", "cls": "pooling_mode_cls_token", "max": "pooling_mode_max_tokens"}
SENTENCE_FILES = (
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "config_sentence_transformers.json",
)


def write_sentence_files(folder: Path, config: Any) -> None:
    """Write `SENTENCE_FILES` for an encoder whose config has a `sentence_pooling`."""
    if not getattr(config, "sentence_pooling", None):
        return
    paths = {"Transformer": "", "Pooling": "1_Pooling"}
    if config.sentence_normalize:
        paths["Normalize"] = "2_Normalize"  # which needs no files
    modules = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{name}"}
        for index, (name, path) in enumerate(paths.items())
    ]
    encoder = {"max_seq_length": config.input_length, "do_lower_case": config.sentence_lowercase}
    flags = {flag: name == config.sentence_pooling for name, flag in POOLING_FLAGS.items()}
    pooling = {"word_embedding_dimension": config.hidden_size, **flags}
    if not config.sentence_pools_prompt:  # old versions do not know this key
        pooling["include_prompt"] = False
    prompts = {"prompts": config.sentence_prompts or {}, "default_prompt_name": config.sentence_default_prompt}
    for name, content in zip(SENTENCE_FILES, (modules, encoder, pooling, prompts), strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content, indent=2) + "\n", "utf-8")
