"""Convert a model and its tokenizer for another runtime, or import a model into tercet."""

from argparse import ArgumentParser

from ..export.registry import QUANTIZATIONS, TARGETS, targets_with
from ..utils.logging import logger
from .parser import add_parts


def add_arguments(parser: ArgumentParser) -> None:
    targets = ", ".join(f"{name} ({target.summary})" for name, target in TARGETS.items())
    quantizations = ", ".join(f"{name} (with --to {' or '.join(targets_with(name))})" for name in QUANTIZATIONS)
    parser.add_argument("source", help="The model to convert: a folder, or the name of a model on the Hub.")
    parser.add_argument("destination", help="The folder for the converted model.")
    parser.add_argument("--to", required=True, choices=list(TARGETS), help=f"The target. Required. One of: {targets}.")
    parser.add_argument(
        "--quantization",
        choices=QUANTIZATIONS,
        help=f"Store the weights in a smaller number format: {quantizations}. Default: fp32.",
    )
    parser.add_argument(
        "--overwrite_output_dir",
        action="store_true",
        help="Write into a destination that is not empty. Default: refuse such a folder.",
    )
    add_parts(parser)


def run(source: str, destination: str, to: str, quantization: str | None, overwrite_output_dir: bool) -> None:
    from ..export.convert import convert

    folder = convert(source, destination, to=to, quantization=quantization, overwrite_output_dir=overwrite_output_dir)
    logger.info(f"The model for {to} is in {folder}. On a sample, it gives the same outputs as {source}.")
