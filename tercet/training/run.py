"""One run from end to end: prepare, train, save, score and upload."""

import time
from contextlib import ExitStack
from typing import Any

import torch
from transformers import PreTrainedModel

from ..configuration.plugins import run_part_file
from ..errors import Diverged, check_choice
from ..hub import upload as uploading
from ..hub.model_card import CardInfo, write_card
from ..utils.files import check_empty, check_writable, replacing
from ..utils.logging import is_rank_zero, logger
from . import mishaps, output
from .checkpoints.resuming import inherit_options
from .checkpoints.shelf import Checkpoint, find_checkpoint
from .fitting import fit
from .options import TrainingOptions
from .parallel.launch import decided_by_the_first, launched, require_alike
from .parallel.layouts import check_stages
from .preparation import Setup, prepare
from .tasks import TASKS, task_class
from .trackers import start_trackers
from .validation import Watcher


def train_task(
    name: str, options: TrainingOptions, started: float | None = None, watcher: Watcher | None = None
) -> dict[str, Any]:
    """Returns the metrics. The time limit counts from `started`, a reading of `time.monotonic`."""
    started = time.monotonic() if started is None else started
    check_choice("task", name, TASKS)
    options.check_for(name)
    for path in options.parts or ():
        run_part_file(path)
    check_stages(options, options.family or next(iter(task_class(name).model_classes)))
    with mishaps.explained(options), launched(options) as accelerator, ExitStack() as held:

        def claim_folder() -> None:
            check_writable(options.output_dir)
            held.enter_context(mishaps.owning(options.output_dir))

        decided_by_the_first(claim_folder)
        resumed = _starting_point(name, options)
        if options.push_to_hub:
            decided_by_the_first(lambda: uploading.check_access(options.model_id))
        metrics = _train(name, prepare(name, options, accelerator, watcher, resumed), resumed, started)
        if options.push_to_hub and is_rank_zero():
            logger.info(f"Uploaded to {uploading.push(options.output_dir, options.model_id, options.hub_private_repo)}")
    return metrics


def _starting_point(name: str, options: TrainingOptions) -> Checkpoint | None:
    """A run that goes on in its own folder needs no leave to write there."""
    asked = options.resume_from_checkpoint
    resumed = find_checkpoint(asked, options.output_dir) if asked else None
    require_alike(
        resumed and [resumed.state["step"][key] for key in ("number", "seconds")],
        "does not find the checkpoint that the first one does. Share --output_dir, or copy it to each machine.",
    )

    def check_folder() -> None:
        if not options.overwrite_output_dir and not (resumed and resumed.is_of(options.output_dir)):
            check_empty(options.output_dir)

    decided_by_the_first(check_folder)
    if resumed:
        inherit_options(name, options, resumed)
        logger.info(f"Going on from {resumed.folder}")
    elif asked:
        options.require_data()
        logger.info(f"{options.output_dir} has no checkpoint yet, so the run starts at the beginning.")
    return resumed


def _train(name: str, setup: Setup, resumed: Checkpoint | None, started: float) -> dict[str, Any]:
    task, options, accelerator = setup.task, setup.task.options, setup.accelerator
    if accelerator.is_main_process:
        if options.push_to_hub:
            options.hub_model_id = uploading.open_repository(options.model_id, options.hub_private_repo)
        output.write_options(name, options)
        start_trackers(accelerator, options)
    try:
        last, seconds = fit(name, setup, resumed, started)
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()
        accelerator.free_memory()
    if options.streaming:
        task.total_tally().report()
    metrics = {
        "train_examples": setup.examples,
        "validation_examples": len(setup.validator.records),
        "parameters": setup.parameters,
        "steps": last.number,
        "epochs": round(last.epochs, 3),
        "train_seconds": round(seconds, 1),
        "world_size": accelerator.num_processes,
        "pipeline_stages": options.pipeline_stages,
        "resumed_from_step": resumed and resumed.state["step"]["number"],
        **task.total_tally().to_dict(),
    }
    with setup.layout.whole() as model:
        metrics |= decided_by_the_first(lambda: _deliver(setup, model))
    if accelerator.is_main_process:
        output.write_metrics(options.output_dir, metrics)
        origin = CardInfo(options.languages or (), options.model_name_or_path, held_out=not task.inputs.validation)
        write_card(options.output_dir, options.model_id, origin)
        logger.info(f"The model is in {options.output_dir}")
    accelerator.wait_for_everyone()
    return metrics


@torch.no_grad()
def _deliver(setup: Setup, model: PreTrainedModel) -> dict[str, Any]:
    """Save the best weights, and only then take the scores that are too slow to take on the way."""
    task, validator = setup.task, setup.validator
    if not validator.best:
        raise Diverged("Training diverged: the validation loss is not finite. Lower --learning_rate.")
    validator.restore_best(model.eval())
    task.finish(model, setup.corpus.first, validator.table)
    with replacing(task.options.output_dir) as folder:
        task.save(model, folder)
    return validator.best | task.final_metrics(model, validator.records, validator.table, validator.best)
