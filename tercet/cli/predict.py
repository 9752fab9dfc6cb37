"""Write labels, entities or answers for new data, as one line of JSON for each input."""

import json
from argparse import ArgumentParser

from ..data.lines import STANDARD_INPUT
from .parser import add_model, at_least


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--input", default=STANDARD_INPUT, metavar="FILE", help="default: standard input")
    parser.add_argument("--columns", metavar="TEXT", help="the column of the text, or the two of a pair")
    parser.add_argument("--batch_size", type=at_least(1), default=16, metavar="N", help="default: 16")


def run(model: str, input: str, columns: str | None, batch_size: int) -> None:
    from ..inference.loading import load
    from ..inference.prediction import predict

    for result in predict(*load(model), input, columns.split(",") if columns else [], batch_size):
        print(json.dumps(result, ensure_ascii=False))
