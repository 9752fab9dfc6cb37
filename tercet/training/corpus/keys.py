"""The keys of a run's entries in the cache: all that their content depends on."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

import tokenizers

from ..tasks.masked_modeling import MaskedModeling
from ..tasks.task import Task


@cache
def _code() -> str:
    """Another release may read or encode otherwise."""
    package = Path(__file__).parents[2]
    files = package.rglob("*.py")
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest() + tokenizers.__version__


def survey_key(task: Task, digest: list[str]) -> Any:
    options = task.options
    by_recipe = options.recipe == "paper" and isinstance(task, MaskedModeling)
    pairs = by_recipe if options.next_sentence is None else options.next_sentence
    aligned = [targets is not None for _, targets in task.inputs.training]
    reading = options.columns, options.encoding, options.skip_bad_rows, aligned
    return _code(), type(task).__name__, digest, reading, pairs


def ids_key(task: Task, corpus_key: Any) -> Any:
    options, tokenizer, config = task.options, task.tokenizer, task.config
    # Truncation and padding are settings of the last call, not of the tokenizer.
    rules = json.loads(tokenizer.backend_tokenizer.to_str()) if tokenizer.is_fast else {"name": tokenizer.name_or_path}
    rules |= {"truncation": None, "padding": None, "vocabulary": None if tokenizer.is_fast else tokenizer.get_vocab()}
    roles = [getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "cls", "sep")]
    words = options.whole_word_mask, options.presegmented, getattr(tokenizer, "dictionary", [])
    labels = config.family, config.problem_type, config.id2label, getattr(config, "summarization", False)
    settings = task.length, options.next_sentence, options.summarization, tokenizer.truncation_side
    return corpus_key, json.dumps(rules, sort_keys=True), tokenizer.chat_template, roles, words, labels, settings
