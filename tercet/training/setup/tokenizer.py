"""Gives a run its tokenizer: that of the model it starts from, one that the user names, or a new one."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerBase

from ...data.corpus.scan import CorpusScan
from ...distributed.collectives import run_on_rank_zero
from ...hub.download import load_tokenizer
from ...options.groups import TokenizerOptions
from ...storage.cache import cached_entry
from ...tasks.base import Task
from ...tokenization.normalization import add_tokens, bert_normalizer, find_unknowns, lacks_capitals, with_normalization
from ...tokenization.readability import Readability
from ...tokenization.special_tokens import for_generator, set_special_tokens
from ...tokenization.trainers import as_transformers, default_vocab_size, remove_run_limits, train_tokenizer
from ...utils.hardware import return_freed_memory
from ...utils.logging import logger
from .recipes import FAMILY_DEFAULTS
from .starting_point import StartingPoint

_MAX_CHECKED_TEXTS = 20_000
_MAX_JUDGED_RECORDS = 2_000


def build_tokenizer(
    options: TokenizerOptions, start: StartingPoint, task: Task[Any], scan: CorpusScan
) -> tuple[PreTrainedTokenizerBase | None, TokenizerOptions]:
    """Return the tokenizer, and `options` with what was chosen: the lower-casing, and a new one's type and size."""
    if not task.spec.has_tokenizer:
        return None, options
    if start.is_checkpoint and start.location:
        return load_tokenizer(start.location), options

    texts = [text for record in scan.sample for text in task.texts(record)]
    name = options.tokenizer_name or start.location
    is_given = start.objects.tokenizer is not None or bool(name)
    if is_given:
        given = load_tokenizer(str(name)) if start.objects.tokenizer is None else copy.deepcopy(start.objects.tokenizer)
        lowercase = lacks_capitals(given) if options.lowercase is None else options.lowercase
        tokenizer = with_normalization(given, lowercase)
    else:
        lowercase = bool(options.lowercase)
        kind = options.tokenizer_type or FAMILY_DEFAULTS[start.family].tokenizer_type
        size = options.vocab_size or default_vocab_size(texts, kind, len(scan.sample) / scan.examples)
        size = min(size, start.config.vocab_size) if start.config else size
        key = scan.cache_key and (scan.cache_key, type(task).__name__, scan.held_out_keys)
        tokenizer = _new_tokenizer(texts, kind, size, lowercase, key)
        if start.family == "gpt":
            remove_run_limits(tokenizer)
        options = replace(options, tokenizer_type=kind, vocab_size=size)

    if not start.is_pretrained:
        set_special_tokens(tokenizer, start.family)
    elif start.family != "bert" and tokenizer.eos_token is None and tokenizer.cls_token and tokenizer.sep_token:
        tokenizer = for_generator(tokenizer, "gpt2" if start.family == "gpt" else "bart")  # given apart from the model
    elif tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    sample = texts[:: 1 + len(texts) // _MAX_CHECKED_TEXTS]
    if options.add_tokens:
        added = add_tokens(tokenizer, _words_to_add(options.add_tokens, tokenizer, sample))
        logger.info(f"Added {added:,} tokens to the vocabulary.")
    if is_given:
        _require_readable(tokenizer, start, task, scan, bool(options.add_tokens))
    if options.tokenizer_type in (None, "wordpiece"):  # the other kinds that we train fall back on bytes
        _warn_of_unknown_tokens(tokenizer, sample)
    return tokenizer, replace(options, lowercase=lowercase)


def _new_tokenizer(texts: Sequence[str], kind: str, size: int, lowercase: bool, key: Any) -> PreTrainedTokenizerBase:
    """Train a tokenizer in rank 0. With a `key` for the texts, it is kept in the cache."""

    def train() -> str:
        return train_tokenizer(texts, kind, size, lowercase).backend_tokenizer.to_str()

    def write(folder: Path) -> None:
        (folder / "tokenizer.json").write_text(train(), "utf-8")

    def from_cache() -> str:
        entry = cached_entry("tokenizer", (key, kind, size, lowercase), f"{kind}, up to {size:,} tokens", write)
        return (entry / "tokenizer.json").read_text("utf-8")

    serialized = run_on_rank_zero(from_cache if key else train)
    return_freed_memory()
    return as_transformers(Tokenizer.from_str(serialized), kind)


def _words_to_add(words: Sequence[str], tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> list[str]:
    """Replace the word `auto` by the unknown words that occur more than once."""
    recurring = [word for word, count in find_unknowns(tokenizer, texts).causes.most_common() if count > 1]
    return [new for word in words for new in (recurring if word == "auto" else [word])]


def _require_readable(
    tokenizer: PreTrainedTokenizerBase, start: StartingPoint, task: Task[Any], scan: CorpusScan, added_tokens: bool
) -> None:
    """Refuse a vocabulary that cannot read most of the examples."""
    readability = (
        Readability.of_model(tokenizer, start.config) if start.config else Readability(tokenizer, start.family)
    )
    records = scan.sample[:: 1 + len(scan.sample) // _MAX_JUDGED_RECORDS]
    readability.judge([task.view(record).texts for record in records])
    can_be_added = bert_normalizer(tokenizer) is not None and not added_tokens
    readability.require_most("Or teach this model the unknown words, with --add_tokens auto." if can_be_added else "")


def _warn_of_unknown_tokens(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> None:
    unknowns = find_unknowns(tokenizer, texts)
    if unknowns.causes:
        most_common = ", ".join(f"{word[:30]} ({count})" for word, count in unknowns.causes.most_common(10))
        logger.warning(
            f"{unknowns.share:.2%} of the tokens become {tokenizer.unk_token}, most often: {most_common}.\n"
            "To keep them, pass --add_tokens auto or --add_tokens WORD,WORD."
        )
