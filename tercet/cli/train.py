"""Train a model on a file."""

import json
import time
from argparse import ArgumentParser
from typing import Any

from ..training.options import TrainingOptions
from ..training.tasks import TASKS
from ..utils.logging import is_rank_zero
from .parser import add_training_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", choices=list(TASKS))
    parser.add_argument("--options", metavar="FILE", help="a YAML or JSON file of options, such as a run's run.yaml")
    add_training_options(parser)


def run(task: str, **options: Any) -> None:
    import psutil

    from ..training.run import train_task

    age = time.time() - psutil.Process().create_time()  # importing torch counts against --max_minutes too
    metrics = train_task(task, TrainingOptions.gather(options), started=time.monotonic() - age)
    if is_rank_zero():
        print(json.dumps(metrics, ensure_ascii=False))
