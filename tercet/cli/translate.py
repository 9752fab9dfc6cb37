"""Translate, or summarize: one line of output for each line of input."""

import sys
from argparse import ArgumentParser
from typing import Any

from ..configuration.heads import SEQ2SEQ_LM
from ..data.sources.source import STANDARD_INPUT
from ..errors import TercetError
from ..tasks.translation.reader import read_sources
from .data_flags import add_input, input_sources
from .parser import add_model, at_least, given


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser, "the column of the source, in a table")
    parser.add_argument("--num_beams", type=at_least(1), metavar="N", help="1 is greedy (default: the model's, 4)")
    parser.add_argument("--max_new_tokens", type=at_least(1), metavar="N", help="the limit of one output")
    parser.add_argument("--batch_size", type=at_least(1), default=64, metavar="N", help="default: 64")
    parser.add_argument("--engine", choices=["torch", "ctranslate2"], default="torch", help="default: torch")
    parser.add_argument("--quantization", choices=["int8"], help="for ctranslate2: faster, and nearly the same")


def run(model: str, engine: str, quantization: str | None, **options: Any) -> None:
    from ..architectures.loading import load, pipeline
    from ..inference.ctranslate2_backend import engine_pipeline

    if quantization and engine != "ctranslate2":
        raise TercetError("--quantization needs --engine ctranslate2.")
    sources = input_sources(options)
    loaded, tokenizer = load(model, SEQ2SEQ_LM)
    task = "summarization" if getattr(loaded.config, "summarization", False) else "translation"
    if engine == "ctranslate2":
        writer = engine_pipeline(task, loaded, tokenizer, quantization, **given(**options))
    else:
        writer = pipeline(task, loaded, tokenizer=tokenizer, **given(**options))
    lines = (line for source in sources for line in read_sources(source))
    typed = sources[0].name == STANDARD_INPUT and sys.stdin.isatty()  # then each line is answered at once
    for result in (next(iter(writer(line))) for line in lines) if typed else writer(lines):
        print(" ".join(result[writer.result_key].splitlines()), flush=typed)
