"""Convert a model and its tokenizer: to tercet, to the stock classes, to CTranslate2 or to ONNX."""

from argparse import ArgumentParser

from ..errors import TercetError
from ..utils.logging import logger
from .parser import add_parts


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", help="a folder, or the name of a model on the Hub")
    parser.add_argument("destination", help="the folder to write")
    parser.add_argument("--to", required=True, choices=["tercet", "transformers", "ctranslate2", "onnx"])
    parser.add_argument("--quantization", choices=["int8"], help="for ctranslate2")
    parser.add_argument("--overwrite_output_dir", action="store_true", help="write into a folder that is not empty")
    add_parts(parser)


def run(source: str, destination: str, to: str, quantization: str | None, overwrite_output_dir: bool) -> None:
    from ..export.convert import convert
    from ..utils.files import check_output

    if quantization and to != "ctranslate2":
        raise TercetError("--quantization needs --to ctranslate2.")
    check_output(destination, overwrite_output_dir)
    kind = convert(source, destination, to, quantization)
    logger.info(f"A {kind} for {to} is in {destination}. On a sample, it gives the outputs of its source.")
