"""Identifies a corpus by its content, for checkpoints and for the cache, and keeps its scan in the cache."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import tokenizers
from transformers import PreTrainedTokenizerBase

from ...options.fields import fields_of, rules_of
from ...options.groups import DataOptions
from ...storage.cache import cached_entry, hash_code
from ..sources.resolve import check_rereadable, content_digest
from .interfaces import RecordReader
from .run_sources import RunSources, name_of, sources_of
from .scan import CorpusScan

Scanner = Callable[[RunSources, bool], CorpusScan]  # takes the sources, and whether they are a stream


def scan_or_load(task: RecordReader, scanner: Scanner, sources: RunSources, options: DataOptions) -> CorpusScan:
    """Scan the training data, or load the scan from the cache. The scan gets the data's digests and its cache key.

    For a stream, only the records of its head are hashed.
    """
    if options.streaming:
        for source in sources_of(sources.training):
            check_rereadable(source)
        scan = scanner(sources, True)
        return replace(scan, digests=[_hash_records(task, scan.sample), _hash_records(task, scan.validation)])

    digests = [content_digest(sources_of(split)) for split in (sources.training, sources.validation)]
    if not options.cache:
        return replace(scanner(sources, False), digests=digests)

    def write(folder: Path) -> None:
        scanner(sources, False).save(folder / "scan.json")
        (folder / "notices.json").write_text(json.dumps(vars(sources.notices)))

    key = _data_key(sources, options, digests)
    entry = cached_entry("scan", (key, task), f"a sample of {name_of(sources.training)}", write)
    notices = json.loads((entry / "notices.json").read_bytes())
    sources.notices.columns = notices["columns"]
    for choice, subject in notices["subjects"].items():
        sources.notices.say(subject, choice)
    return replace(CorpusScan.load(entry / "scan.json", task.record_type), digests=digests, cache_key=key)


def _data_key(sources: RunSources, options: DataOptions, digests: list[str]) -> Any:
    """Return what decides the rows that are read: the code, the data's content, and every option but the paths."""
    settings = {name: vars(options)[name] for name, one in fields_of(options).items() if not rules_of(one).is_data}
    aligned = [targets is not None for _, targets in sources.training]
    folders = [source.folder for source in sources_of((*sources.training, *sources.validation))]  # which may be labels
    return hash_code(), tokenizers.__version__, digests, aligned, folders, settings


def _hash_records(task: RecordReader, records: list[Any]) -> str:
    """Hash the records' texts. Checkpoints store the result, which also depends on the type that holds the texts."""
    return hashlib.sha256(ascii([task.view(record).texts for record in records]).encode()).hexdigest()


def tokenizer_key(tokenizer: PreTrainedTokenizerBase) -> Any:
    """Return all that decides the ids which `tokenizer` gives."""
    if tokenizer.is_fast:
        # Truncation and padding are settings of the last call, not of the tokenizer.
        rules = json.loads(tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    else:
        rules = {"name": tokenizer.name_or_path, "vocabulary": tokenizer.get_vocab()}
    special_ids = [getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "cls", "sep")]
    words = getattr(tokenizer, "dictionary", [])
    return json.dumps(rules, sort_keys=True), special_ids, words, tokenizer.chat_template, tokenizer.truncation_side
