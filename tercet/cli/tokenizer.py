"""Train a tokenizer alone."""

from argparse import ArgumentParser
from typing import Any

from ..training.options import TrainingOptions
from ..utils.files import check_output
from ..utils.logging import logger
from .parser import READING, add_training_options


def add_arguments(parser: ArgumentParser) -> None:
    files = ["train_file", "train_target_file", *READING, "output_dir", "overwrite_output_dir"]
    add_training_options(parser, [*files, "tokenizer_type", "vocab_size", "lowercase"])


def run(**flags: Any) -> None:
    from ..data.corpus.splits import Sample
    from ..data.formats.running_text import read_all_texts
    from ..tokenization.special_tokens import set_special_tokens
    from ..tokenization.trainers import default_vocab_size, train_tokenizer
    from ..training.corpus.inputs import Inputs, sources_of

    options = TrainingOptions.gather(flags)
    check_output(options.output_dir, options.overwrite_output_dir)
    inputs = Inputs.of(options)
    sample: Sample[str] = Sample()
    for source in sources_of(inputs.training):
        for text in read_all_texts(source):
            if draw := sample.wants_next():
                sample.add(draw, text, len(text))
    inputs.tally.report()
    texts, kind = [text for _, text in sample.numbered()], options.tokenizer_type or "bpe"
    size = options.vocab_size or default_vocab_size(texts, kind, len(texts) / sample.seen if texts else 1)
    tokenizer = train_tokenizer(texts, kind, size, options.lowercase)
    if kind == "wordpiece":
        set_special_tokens(tokenizer, "bert")
    tokenizer.save_pretrained(options.output_dir)
    logger.info(f"A {kind} tokenizer of {len(tokenizer):,} tokens is in {options.output_dir}")
