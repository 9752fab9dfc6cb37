"""Show what a run would read: counts, first examples, lengths, duplicates and overlap, as one JSON object."""

import json
from argparse import ArgumentParser
from typing import Any

from ..training.options import TrainingOptions
from ..training.tasks import TASKS
from .parser import READING, add_training_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", choices=list(TASKS))
    files = ["train_file", "train_target_file", "validation_file", "validation_target_file"]
    add_training_options(
        parser, [*files, "dataset_name", "dataset_config_name", *READING, "source_lang", "target_lang"]
    )


def run(task: str, **flags: Any) -> None:
    from ..training.corpus.description import describe_data

    options = TrainingOptions.gather(flags | {"output_dir": "."})
    options.check_for(task)
    print(json.dumps(describe_data(task, options), ensure_ascii=False))
