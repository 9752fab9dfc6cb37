"""Predict labels, entities, answers or forecasts for new data, as lines of JSON or beside the input's rows."""

import json
import sys
from argparse import ArgumentParser
from typing import Any

from ..tasks.registry import PREDICTION_OPTIONS
from .parser import add_input, add_model, add_number, add_options, add_output, input_of


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser, "Column of the text, or the two columns of a pair. Default: found in the file.")
    add_output(parser)
    add_options(parser, PREDICTION_OPTIONS)
    add_number(parser, "batch_size", 16, "Number of texts that the model reads at once.")


def run(model: str, input: list[str] | None, output: str | None, **options: Any) -> None:
    from ..inference.predict import predict, stream_predictions

    inputs = input_of(input, options["dataset_name"])
    if output is not None:
        predict(model, inputs, output=output, **options)
        return
    for result in stream_predictions(model, inputs, progress=not sys.stdout.isatty(), **options):
        print(json.dumps(result, ensure_ascii=False))
