"""Train a model on your data."""

import json
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..tasks.registry import TASKS
from ..utils.logging import is_rank_zero, logger
from .parser import add_training_options


def add_arguments(parser: ArgumentParser, arguments: Sequence[str] = ()) -> None:
    """Add every flag. If `arguments` name a task, the help shows only that task's flags, and an example."""
    task = next((TASKS[word] for word in arguments if word in TASKS), None)
    parser.usage = f"%(prog)s {task.name if task else 'TASK'} --train_file FILE --output_dir FOLDER [options]"
    if task:
        parser.description = f"{task.summary}\n\nExample:\n  tercet train {task.name} {task.example}"
    else:
        summaries = "\n".join(f"  {spec.name:10}{spec.summary}" for spec in TASKS.values())
        parser.description = f"{__doc__}\n\nTasks:\n{summaries}\n\nFor one task's options: tercet train TASK --help"
    parser.add_argument("task", choices=list(TASKS), metavar="TASK", help="What the model learns.")
    parser.add_argument("--options", metavar="FILE", help="YAML or JSON file of options, such as a run's run.yaml.")
    add_training_options(parser, task)


def run(task: str, **options: Any) -> None:
    import psutil

    from ..training.checkpoints.manager import size_of_checkpoints
    from ..training.run import run_request
    from ..training.setup.request import parse_request

    age = time.time() - psutil.Process().create_time()  # importing torch counts against --max_minutes too
    request = parse_request(task, options)
    metrics = run_request(request, started=time.monotonic() - age)
    if is_rank_zero():
        checkpoints = Path(request.output.output_dir, "checkpoints")
        if size := size_of_checkpoints(checkpoints):
            logger.info(f"{checkpoints} ({size / 1e6:,.1f} MB) is needed only to train for longer. You can delete it.")
        print(json.dumps(metrics, ensure_ascii=False))
