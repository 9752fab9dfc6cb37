"""Translate or summarize lines, the rows of a table, or a document."""

import sys
from argparse import ArgumentParser
from typing import Any

from .parser import add_input, add_model, add_number, input_of


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser, "Column of the source text, in a table. Default: found in the file.")
    output_help = (
        "File for the results. A document (.txt, .md, .html, .srt, .vtt, .json, .po, .xlf, .docx) gets the input with "
        "only its text changed. A table (.csv, .tsv, .xlsx, .xlsm, .jsonl) gets the input's rows, with the results "
        "beside them. An existing file is kept as NAME.backup.EXT, and an existing catalogue gets only its missing "
        "translations. Default: one line for each line or row, on standard output."
    )
    parser.add_argument("--output", metavar="FILE", help=output_help)
    glossary_help = "Table of terms and their translations, which the output must use."
    parser.add_argument("--glossary", metavar="FILE", help=glossary_help)
    suspects_help = "Table that gets all suspect translations. Default: the first 50 are listed on standard error."
    parser.add_argument("--suspects", metavar="FILE", help=suspects_help)
    unit_help = "How much text the model gets at once. Default: what it was trained on."
    parser.add_argument("--unit", choices=["sentence", "paragraph"], help=unit_help)
    protect_help = (
        "Copy placeholders, tags, code, addresses and lines without letters. "
        "Default: true, unless the model was trained to summarize or to rewrite them."
    )
    parser.add_argument("--protect", nargs="?", const="true", metavar="true|false", help=protect_help)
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
