"""Score a model on labelled data, and print the metrics of its task as one JSON object."""

import json
from argparse import ArgumentParser
from typing import Any

from ..tasks.registry import EVALUATION_OPTIONS
from .parser import add_model, add_options, add_split


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    files_help = "Data to score the model on: a file, several files, a folder or a pattern."
    add_options(parser, EVALUATION_OPTIONS, validation_file=files_help)
    add_split(parser, "validation")


def run(**options: Any) -> None:
    from ..inference.evaluate import evaluate

    print(json.dumps(evaluate(**options), ensure_ascii=False))
