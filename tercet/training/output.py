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
from ..hub.earlier_versions import note_earlier_weights, start_of
from ..hub.model_card import CardInfo, check_languages, replacing_model, write_card
from ..hub.upload import check_access, push, reserve_repository
from ..options.groups import OutputOptions
from ..storage.files import write_texts
from ..storage.output_folder import check_output, claim_folder
from ..storage.own_files import holds_model
from ..utils.logging import is_rank_zero, logger
from .budget import scoring_precision
from .callback import Callback
from .callbacks.logging import find_trackers
from .checkpoints.manager import Checkpoint, find_checkpoint
from .checkpoints.records import copy_records, end_records, start_records
from .report.final_report import final_report, print_summary, write_verdict_files
from .resolved_run import PreparedRun
from .trainer import Trainer, eval_mode

_LIBRARIES = ("tercet", "torch", "transformers", "tokenizers", "accelerate")


class AddsToResult(Callback):
    """A callback that has files or metrics of its own for the result."""

    def add_to_result(self, folder: Path) -> dict[str, Any]:
        """Write more files into `folder`, which holds the new model and its logs. Returns more metrics."""
        return {}


@contextmanager
def claim_output_dir(options: OutputOptions) -> Iterator[Checkpoint | None]:
    """Lock the output folder, and refuse one that is not empty. Gives the checkpoint to resume from, or None."""
    with ExitStack() as held:
        run_on_rank_zero(held.enter_context, claim_folder(options.output_dir, overwrite=True))
        name = options.resume_from_checkpoint
        checkpoint = find_checkpoint(name, options.output_dir) if name else None
        require_same_everywhere(
            checkpoint and (checkpoint.step, checkpoint.state["step"]["seconds"]),
            "does not find the checkpoint that rank 0 does. Share --output_dir, or copy it to each machine.",
        )
        resumes_in_place = checkpoint and checkpoint.belongs_to(options.output_dir)
        run_on_rank_zero(check_output, options.output_dir, options.overwrite_output_dir or resumes_in_place)
        yield checkpoint


def check_destinations(options: OutputOptions) -> None:
    """Refuse, before any work is done, a tracker that is not installed, or a model that the Hub would not take."""
    find_trackers(options.report_to)
    if options.push_to_hub:
        check_languages(options.languages or ())
        run_on_rank_zero(check_access, options.model_id)


def record_start(prepared: PreparedRun) -> PreparedRun:
    """Create the Hub repository if the model is to be uploaded, and write run.yaml with the repository's full name."""
    run = prepared.run
    options = run.request.output
    if options.push_to_hub:
        base_model = start_of(run.spec.options.model_name_or_path, run.spec.options.revision)
        full_name = run_on_rank_zero(reserve_repository, options, run.spec.model_class.__name__, base_model)
        run = replace(run, request=run.request.updated({"hub_model_id": full_name}))
    versions = {name: _version(name) for name in _LIBRARIES}
    record = {"task": run.request.task_spec.name, **run.to_options(), "versions": versions}
    text = yaml.safe_dump(record, sort_keys=False, allow_unicode=True)
    start = run.spec.start
    checkpoint = Path(str(start.location)) if start.is_checkpoint else None
    run_on_rank_zero(start_records, options.output_dir, text, checkpoint)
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
        address = push(options.output_dir, options.model_id, private=options.hub_private_repo)
        logger.info(f"Uploaded privately to {address}" if options.hub_private_repo else f"Uploaded to {address}")
    return metrics


@torch.no_grad()
def _save_result(
    trainer: Trainer, model: PreTrainedModel, parameters: int, resumed: Checkpoint | None
) -> dict[str, Any]:
    """Write the model, its metrics, its records and its card, and swap them for the folder's earlier result."""
    corpus = trainer.corpus
    output_dir = trainer.run.request.output.output_dir
    if not trainer.best.metrics:
        raise Diverged("Training diverged: the validation loss is not finite. Lower --learning_rate.")
    trainer.best.load_into(model.eval())
    trainer.processor.after_training(model, corpus.first_table, corpus.validation_table)
    validation = corpus.scan.validation
    trainer.best.outputs = trainer.processor.calibrate(model, corpus.first_table, validation, trainer.best.outputs)
    spec = trainer.run.spec.finish(model)
    if spec.rounds_weights:
        _score_rounded_model(trainer, model)

    def save_model(folder: Path) -> None:
        spec.save(model, trainer.tokenizer, folder)
        copy_records(output_dir, folder)
        note_earlier_weights(Path(output_dir), folder)

    try:
        metrics, judgements = final_report(trainer, model, parameters, resumed)
    except BaseException:
        if not holds_model(Path(output_dir)):  # a model without its scores is better than none
            with replacing_model(Path(output_dir)) as folder:
                save_model(folder)
        raise
    with replacing_model(Path(output_dir)) as folder:
        save_model(folder)
        if judgements:
            write_verdict_files(folder, metrics, judgements)
        for callback in trainer.callbacks:
            if isinstance(callback, AddsToResult):
                metrics |= callback.add_to_result(folder)
        write_texts(folder, {"metrics.json": json.dumps(metrics, indent=2, ensure_ascii=False) + "\n"})
        _write_card(trainer, folder)
    end_records(output_dir)
    return metrics


def _score_rounded_model(trainer: Trainer, model: PreTrainedModel) -> None:
    """Score the merged model in place of the best one, and keep the loss from before merging as `adapter_loss`."""
    best = trainer.best
    with eval_mode(model), scoring_precision(trainer.run.machine, trainer.run.is_hurried):
        validation = trainer.processor.validate(model, trainer.corpus.scan.validation, trainer.corpus.validation_table)
    best.metrics = best.metrics | validation.metrics | {"adapter_loss": best.metrics["loss"]}
    best.outputs = validation.outputs


def _write_card(trainer: Trainer, folder: Path) -> None:
    request = trainer.run.request
    held_out = not trainer.corpus.sources.validation
    info = CardInfo(request.output.languages or (), request.model.model_name_or_path, held_out)
    write_card(str(folder), request.output.model_id, info)


def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:  # run from a checkout
        return None
