"""One run from end to end: prepare, train, save and score."""

import time
from typing import Any

import torch
from accelerate.utils import broadcast_object_list

from ..errors import TercetError, check_choice
from ..hub import uploading
from ..hub.card import Origin, write_card
from ..hub.folders import check_output, replacing
from ..notices import is_first_process, notify
from . import output
from .loop import Step, train_steps
from .options import TrainingOptions
from .preparation import Setup, prepare
from .progress import Progress
from .schedule import Schedule
from .tasks import TASKS
from .trackers import start_trackers
from .updates import stream_updates
from .validation import Watcher


def train_task(
    name: str, options: TrainingOptions, started: float | None = None, watcher: Watcher | None = None
) -> dict[str, Any]:
    """Returns the metrics. The time limit counts from `started`, a reading of `time.monotonic`."""
    started = time.monotonic() if started is None else started
    check_choice("task", name, TASKS)
    options.check_for(name)
    check_output(options.output_dir, options.overwrite_output_dir)
    if options.push_to_hub and is_first_process():
        uploading.check_access(options.model_id)
    setup = prepare(name, options, watcher)
    accelerator = setup.accelerator
    if accelerator.is_main_process:
        if options.push_to_hub:
            options.hub_model_id = uploading.open_repository(options.model_id, options.hub_private_repo)
        output.write_options(name, options)
        start_trackers(accelerator, options)
    last = _fit(setup, started)
    metrics = {
        "train_examples": setup.examples,
        "validation_examples": len(setup.validator.records),
        "parameters": setup.model.num_parameters(),
        "steps": last.number,
        "epochs": round(last.epochs, 3),
        "train_seconds": round(time.monotonic() - started, 1),
        "world_size": accelerator.num_processes,
        "pipeline_stages": 1,
        "resumed_from_step": None,
        **setup.task.tally.counts(),
    }
    if accelerator.is_main_process:
        metrics |= _deliver(setup)
        output.write_metrics(options.output_dir, metrics)
        origin = Origin(options.languages or (), options.model_name_or_path, options.validation_file is None)
        write_card(options.output_dir, options.model_id, origin)
        notify(f"The model is in {options.output_dir}")
    (metrics,) = broadcast_object_list([metrics])
    for tracker in accelerator.trackers:
        tracker.finish()
    accelerator.free_memory()
    if options.push_to_hub and accelerator.is_main_process:
        notify(f"Uploaded to {uploading.push(options.output_dir, options.model_id, options.hub_private_repo)}")
    return metrics


def _fit(setup: Setup, started: float) -> Step:
    """The first process evaluates, logs, and tells the others when validation has stopped improving."""
    options, accelerator, validator, seconds = setup.task.options, setup.accelerator, setup.validator, None
    if options.max_minutes:
        seconds = max(1e-6, 60 * options.max_minutes - (time.monotonic() - started))
        if seconds < 1:
            notify(f"Set-up used all of --max_minutes {options.max_minutes:g}, so there is time for one step only.")
    schedule = Schedule(options, *broadcast_object_list([seconds]))
    progress = Progress(options, accelerator.log) if accelerator.is_main_process else None
    updates = stream_updates(setup.task, setup.corpus, accelerator)
    try:
        for step in train_steps(setup.model, updates, schedule, options, accelerator):
            due = step.is_last or step.number % (options.eval_steps or 1) == 0
            if progress:
                progress.record(step, validator.evaluate if due else None)
            if due and options.patience:
                (without_gain,) = broadcast_object_list([validator.evaluations_without_gain])
                if without_gain >= options.patience:
                    schedule.wind_down(step.number)
    finally:
        if progress:
            progress.close()
    return step


def _deliver(setup: Setup) -> dict[str, Any]:
    """Save the best weights, and only then take the scores that are too slow to take on the way."""
    task, model, validator = setup.task, setup.model, setup.validator
    if not validator.best:
        raise TercetError("Training diverged: the validation loss is not finite. Lower --learning_rate.")
    validator.restore_best()
    with replacing(task.options.output_dir) as folder:
        model.save_pretrained(folder)
        task.tokenizer.save_pretrained(folder)
    with torch.no_grad():
        return validator.best | task.final_metrics(model, validator.records, validator.table, validator.best)
