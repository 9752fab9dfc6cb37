"""Translate or summarize: one line of output for each line of input."""

import sys
from argparse import ArgumentParser
from typing import Any

from .parser import add_input, add_model, add_number, add_output, input_of


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser, "Column of the source text, in a table. Default: found in the file.")
    add_output(parser)
    add_number(parser, "num_beams", None, "Width of the beam search. 1 is greedy. Default: the model's, usually 4.")
    add_number(parser, "max_new_tokens", None, "Maximum number of tokens in one output. Default: the model's.")
    add_number(parser, "batch_size", 64, "Number of texts that the model reads at once.")
    engine_help = "Library that runs the model. ctranslate2 is faster. Default: torch."
    parser.add_argument("--engine", choices=["torch", "ctranslate2"], default="torch", help=engine_help)
    quantization_help = "With --engine ctranslate2: faster, and nearly the same result. Default: fp32."
    parser.add_argument("--quantization", choices=["int8"], help=quantization_help)


def run(model: str, input: list[str] | None, output: str | None, **options: Any) -> None:
    from ..inference.translate import stream_translations, translate

    inputs = input_of(input, options["dataset_name"])
    if output is not None:
        translate(model, inputs, output=output, **options)
        return
    is_typed = sys.stdin is not None and sys.stdin.isatty()
    for text in stream_translations(model, inputs, progress=not sys.stdout.isatty(), **options):
        print(" ".join(text.splitlines()), flush=is_typed)
