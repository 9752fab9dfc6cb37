"""Train a tokenizer without a model."""

from argparse import ArgumentParser
from typing import Any

from ..options.groups import TOKENIZER_COMMAND_OPTIONS
from .parser import add_options


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, TOKENIZER_COMMAND_OPTIONS, tokenizer_type="Kind of tokenizer to train. Default: bpe.")


def run(**options: Any) -> None:
    from ..training.tokenizer_alone import train_tokenizer

    train_tokenizer(**options)
