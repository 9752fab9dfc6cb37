"""Print labels, entities, answers or forecasts for new data, as lines of JSON."""

import json
from argparse import ArgumentParser
from typing import Any

from .parser import add_input, add_model, add_number, input_of


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser, "Column of the text, or the two columns of a pair. Default: found in the file.")
    add_number(parser, "batch_size", 16, "Number of texts that the model reads at once.")


def run(model: str, input: list[str] | None, **options: Any) -> None:
    from ..inference.predict import stream_predictions

    for result in stream_predictions(model, input_of(input, options["dataset_name"]), **options):
        print(json.dumps(result, ensure_ascii=False))
