"""Convert a model and its tokenizer for another runtime, or import a model into tercet."""

from argparse import ArgumentParser
from typing import Any

from ..export.registry import QUANTIZATIONS, TARGETS, targets_with
from ..utils.logging import logger
from .parser import add_options, add_parts


def add_arguments(parser: ArgumentParser) -> None:
    targets = ", ".join(f"{name} ({target.summary})" for name, target in TARGETS.items())
    quantizations = ", ".join(f"{name} (with --to {' or '.join(targets_with(name))})" for name in QUANTIZATIONS)
    parser.add_argument("source", help="The model to convert: a folder, or the name of a model on the Hub.")
    parser.add_argument("destination", help="The folder for the converted model, or the file for --to gguf.")
    parser.add_argument("--to", required=True, choices=list(TARGETS), help=f"The target. Required. One of: {targets}.")
    parser.add_argument(
        "--quantization",
        choices=QUANTIZATIONS,
        help=f"Store the weights in a smaller number format: {quantizations}. Default: f16 for gguf, else fp32.",
    )
    parser.add_argument(
        "--sample_file",
        metavar="FILE",
        help="Texts on which rounded weights are compared with the model: one to a line, or in a "
        "table's column `text`. Default: a few built-in sentences.",
    )
    parser.add_argument(
        "--overwrite_output_dir",
        action="store_true",
        help="Write into a folder that is not empty, or replace a GGUF file. Default: refuse such a destination.",
    )
    add_options(parser, ["revision"])
    add_parts(parser)


def run(source: str, destination: str, sample_file: str | None, **options: Any) -> None:
    from ..export.convert import convert

    folder = convert(source, destination, sample_texts=_read_texts(sample_file) if sample_file else None, **options)
    is_rounded = options["quantization"] or options["to"] == "gguf"
    outputs = "nearly the same outputs" if is_rounded else "the same outputs"
    logger.info(f"The model for {options['to']} is in {folder}. It gives {outputs} as {source} on a sample.")


def _read_texts(path: str) -> list[str]:
    from ..data.readers.running_text import read_paragraphs
    from ..data.sources.resolve import find_sources
    from ..data.sources.source import Source

    sources = find_sources(path, Source(""))
    return [paragraph.text for source in sources for paragraph in read_paragraphs(source)]
