"""Show what a run would read: columns, first records, labels, lengths and duplicates, as one JSON object."""

import json
from argparse import ArgumentParser
from typing import Any

from ..tasks.registry import DATASET_OPTIONS, READING_OPTIONS, TASKS
from .parser import add_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", choices=list(TASKS), help="The task that the data is for.")
    files = ["train_file", "train_target_file", "validation_file", "validation_target_file"]
    own = [name for spec in TASKS.values() for name in spec.reading_options]
    overlap = "Validation data, to check for overlap with the training data."
    add_options(parser, [*files, *DATASET_OPTIONS, *READING_OPTIONS, *own], validation_file=overlap)


def run(**options: Any) -> None:
    from ..training.data_report import describe_data

    print(json.dumps(describe_data(**options), ensure_ascii=False))
