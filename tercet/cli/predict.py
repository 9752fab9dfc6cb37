"""Write labels, entities, answers or forecasts for new data, as lines of JSON."""

import json
from argparse import ArgumentParser
from typing import Any

from .data_flags import add_input, input_sources
from .parser import add_model, at_least


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser, "the column of the text, or the two of a pair")
    parser.add_argument("--batch_size", type=at_least(1), default=16, metavar="N", help="default: 16")


def run(model: str, batch_size: int, **flags: Any) -> None:
    from ..architectures.loading import load
    from ..inference.prediction import predict

    sources, loaded = input_sources(flags), load(model)
    for source in sources:
        for result in predict(*loaded, source, batch_size):
            print(json.dumps(result, ensure_ascii=False))
    sources[0].counts.report()
