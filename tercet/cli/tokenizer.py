"""Train a tokenizer alone."""

from argparse import ArgumentParser
from typing import Any

from ..hub.folders import check_output
from ..notices import notify
from ..training.options import TrainingOptions
from .parser import add_training_options


def add_arguments(parser: ArgumentParser) -> None:
    files = ["train_file", "train_target_file", "columns", "output_dir", "overwrite_output_dir"]
    add_training_options(parser, [*files, "tokenizer_type", "vocab_size", "lowercase"])


def run(**flags: Any) -> None:
    from ..data.texts import read_all_texts
    from ..tokenization.framing import frame_for_family
    from ..tokenization.vocabulary import train_tokenizer

    options = TrainingOptions.gather(flags)
    check_output(options.output_dir, options.overwrite_output_dir)
    paths = filter(None, (options.train_file, options.train_target_file))
    texts = [text for path in paths for text in read_all_texts(path, options.columns or [])]
    kind = options.tokenizer_type or "bpe"
    tokenizer = train_tokenizer(texts, kind, options.vocab_size, options.lowercase)
    if kind == "wordpiece":
        frame_for_family(tokenizer, "bert")
    tokenizer.save_pretrained(options.output_dir)
    notify(f"A {kind} tokenizer of {len(tokenizer):,} tokens is in {options.output_dir}")
