"""Translate, or summarize: one line of output for each line of input."""

import sys
from argparse import ArgumentParser

from ..data.lines import STANDARD_INPUT, read_lines
from ..inference.loading import load, pipeline
from .parser import add_model, at_least, given


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--input", default=STANDARD_INPUT, metavar="FILE", help="default: standard input")
    parser.add_argument("--num_beams", type=at_least(1), metavar="N", help="1 is greedy (default: the model's, 4)")
    parser.add_argument("--max_new_tokens", type=at_least(1), metavar="N", help="the limit of one output")
    parser.add_argument("--batch_size", type=at_least(1), default=64, metavar="N", help="default: 64")


def run(model: str, input: str, **options: int | None) -> None:
    loaded, tokenizer = load(model, "ForConditionalGeneration")
    task = "summarization" if getattr(loaded.config, "summarization", False) else "translation"
    writer = pipeline(task, loaded, tokenizer=tokenizer, **given(**options))
    lines = (line for _, line in read_lines(input))
    typed = input == STANDARD_INPUT and sys.stdin.isatty()  # then each line is answered at once
    for result in (writer(line)[0] for line in lines) if typed else writer(lines):
        print(" ".join(result[writer.result_key].splitlines()), flush=typed)
