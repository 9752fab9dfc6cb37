"""The output folder of a run: claims it, records the options, and in the end saves, scores and uploads the model."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
import yaml
from transformers import PreTrainedModel

from ..distributed.collectives import require_same_everywhere, run_on_rank_zero
from ..errors import Diverged
from ..hub.model_card import CardInfo, write_card
from ..hub.upload import check_access, open_repository, push
from ..options.groups import OutputOptions
from ..utils.files import check_empty, check_writable, lock_output_dir, replacing
from ..utils.logging import is_rank_zero, logger
from .callbacks.trackers import find_trackers
from .checkpoints.manager import Checkpoint, find_checkpoint
from .final_report import final_report, print_summary
from .resolved_run import PreparedRun
from .trainer import Trainer

_LIBRARIES = ("tercet", "torch", "transformers", "tokenizers", "accelerate")


@contextmanager
def claim_output_dir(options: OutputOptions) -> Iterator[Checkpoint | None]:
    """Lock the output folder, and refuse one that is not empty. Gives the checkpoint to resume from, or None."""
    with ExitStack() as held:
        run_on_rank_zero(check_writable, options.output_dir)
        run_on_rank_zero(held.enter_context, lock_output_dir(options.output_dir))
        name = options.resume_from_checkpoint
        checkpoint = find_checkpoint(name, options.output_dir) if name else None
        require_same_everywhere(
            checkpoint and (checkpoint.step, checkpoint.state["step"]["seconds"]),
            "does not find the checkpoint that rank 0 does. Share --output_dir, or copy it to each machine.",
        )
        resumes_in_place = checkpoint and checkpoint.belongs_to(options.output_dir)
        if not options.overwrite_output_dir and not resumes_in_place:
            run_on_rank_zero(check_empty, options.output_dir)
        yield checkpoint


def check_destinations(options: OutputOptions) -> None:
    """Refuse, before any work is done, a tracker that is not installed or a Hub that would not take the model."""
    find_trackers(options.report_to)
    if options.push_to_hub:
        run_on_rank_zero(check_access, options.model_id)


def record_start(prepared: PreparedRun) -> PreparedRun:
    """Create the Hub repository if the model is to be uploaded, and write run.yaml with the repository's full name."""
    run = prepared.run
    options = run.request.output
    if options.push_to_hub:
        full_name = run_on_rank_zero(open_repository, options.model_id, options.hub_private_repo)
        run = replace(run, request=run.request.updated({"hub_model_id": full_name}))
    if is_rank_zero():
        versions = {name: _version(name) for name in _LIBRARIES}
        record = {"task": run.request.task_spec.name, **run.to_options(), "versions": versions}
        text = yaml.safe_dump(record, sort_keys=False, allow_unicode=True)
        Path(options.output_dir, "run.yaml").write_text(text, "utf-8")
    return replace(prepared, run=run)


def save_and_report(trainer: Trainer, parameters: int, resumed: Checkpoint | None) -> dict[str, Any]:
    """Save the best model with its metrics and its card, and upload it if that was asked for. Returns the metrics."""
    options = trainer.run.request.output
    with trainer.whole_model() as model:
        metrics = run_on_rank_zero(_save_result, trainer, model, parameters, resumed)
    if is_rank_zero():
        print_summary(trainer, metrics)
        logger.info(f"The model is in {options.output_dir}")
    trainer.accelerator.wait_for_everyone()
    if options.push_to_hub and is_rank_zero():
        logger.info(f"Uploaded to {push(options.output_dir, options.model_id, private=options.hub_private_repo)}")
    return metrics


@torch.no_grad()
def _save_result(
    trainer: Trainer, model: PreTrainedModel, parameters: int, resumed: Checkpoint | None
) -> dict[str, Any]:
    """Save the best weights, and only then compute the slow metrics, so that a failure there loses no model."""
    request = trainer.run.request
    options = request.output
    corpus = trainer.corpus
    if not trainer.best.metrics:
        raise Diverged("Training diverged: the validation loss is not finite. Lower --learning_rate.")
    trainer.best.load_into(model.eval())
    trainer.processor.after_training(model, corpus.first_table, corpus.validation_table)
    trainer.best.outputs = trainer.processor.calibrate(
        model, corpus.first_table, corpus.scan.validation, trainer.best.outputs
    )
    with replacing(options.output_dir) as folder:
        trainer.run.spec.save(model, trainer.tokenizer, folder)
    metrics = final_report(trainer, model, parameters, resumed)
    write_metrics(options.output_dir, metrics)
    info = CardInfo(options.languages or (), request.model.model_name_or_path, not corpus.sources.validation)
    write_card(options.output_dir, options.model_id, info)
    return metrics


def write_metrics(folder: str | Path, metrics: dict[str, Any]) -> None:
    Path(folder, "metrics.json").write_text(json.dumps(metrics, indent=2, ensure_ascii=False) + "\n", "utf-8")


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # run from a checkout
        return None
