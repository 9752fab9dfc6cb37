"""The output folder of a run: claims it, and in the end saves, scores and uploads the model."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel

from ..distributed.collectives import require_same_everywhere, run_on_rank_zero
from ..errors import Diverged
from ..hub.earlier_versions import note_earlier_weights
from ..hub.model_card import CardInfo, check_languages, replacing_model, write_card
from ..hub.upload import check_access, push
from ..modeling.backbone.part_files import is_users
from ..options.groups import OutputOptions
from ..storage.files import write_texts
from ..storage.output_folder import check_output, claim_folder
from ..storage.own_files import holds_model
from ..tasks.needs import Calibrator, Finishing, Validation
from ..utils.logging import is_rank_zero, logger
from .callback import Callback
from .callbacks.logging import find_trackers
from .checkpoints.manager import Checkpoint, find_checkpoint
from .checkpoints.records import copy_records, end_records
from .method import TrainedModel
from .report.final_report import final_report, print_summary
from .report.verdict_files import write_verdict_files
from .report.verdict_tables import as_markdown
from .scoring import eval_mode
from .setup.model import ModelSpec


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


def save_and_report(trained: TrainedModel, callbacks: Sequence[Callback]) -> dict[str, Any]:
    """Save the best model with its metrics and its card, and upload it if that was asked for. Returns the metrics."""
    run = trained.prepared.run
    options = run.request.output
    with trained.prepared.strategy.whole_model() as model, torch.compiler.set_stance("force_eager"):
        metrics = run_on_rank_zero(_save_result, trained, model, callbacks)
    run.machine.accelerator.wait_for_everyone()
    if options.push_to_hub and is_rank_zero():
        address = push(options.output_dir, options.model_id, private=options.hub_private_repo)
        logger.info(f"Uploaded privately to {address}" if options.hub_private_repo else f"Uploaded to {address}")
    return metrics


@torch.no_grad()
def _save_result(trained: TrainedModel, model: PreTrainedModel, callbacks: Sequence[Callback]) -> dict[str, Any]:
    """Write the model, its metrics, its records and its card, and swap them for the folder's earlier result."""
    prepared = trained.prepared
    request = prepared.run.request
    output_dir = request.output.output_dir
    spec = _finish_model(trained, model)

    def save_model(folder: Path) -> None:
        spec.save(model, prepared.processor.tokenizer, folder)
        copy_records(output_dir, folder)
        note_earlier_weights(Path(output_dir), folder)

    try:
        report = final_report(trained, model)
    except BaseException:
        if not holds_model(Path(output_dir)):  # a model without its scores is better than none
            with replacing_model(Path(output_dir)) as folder:
                save_model(folder)
        raise
    metrics = report.metrics
    with replacing_model(Path(output_dir)) as folder:
        save_model(folder)
        write_verdict_files(folder, trained, report)
        for callback in callbacks:
            if isinstance(callback, AddsToResult):
                metrics |= callback.add_to_result(folder)
        write_texts(folder, {"metrics.json": json.dumps(metrics, indent=2, ensure_ascii=False) + "\n"})
        held_out = not prepared.corpus.sources.validation
        tables = as_markdown(metrics) if "verdict" in metrics else ""
        info = CardInfo(request.output.languages or (), request.model.model_name_or_path, held_out, tables=tables)
        write_card(str(folder), request.output.model_id, info)
    end_records(output_dir)
    if request.data.streaming:
        prepared.corpus.counts.report()
    print_summary(report)
    logger.info(f"The model is in {output_dir}")
    return metrics


def _finish_model(trained: TrainedModel, model: PreTrainedModel) -> ModelSpec:
    """Turn `model` into the one that is delivered, and bring its scores up to date. Returns what saves that model."""
    prepared, scorer = trained.prepared, trained.scorer
    best = scorer.best
    if not best.metrics:
        raise Diverged("Training diverged: the validation loss is not finite. Lower --learning_rate.")
    scorer.load_best(model.eval())
    if finisher := prepared.needs.finisher:
        finished = finisher.finish(prepared.evaluator, model, scorer.corpus, Validation(best.metrics, best.outputs))
        best.metrics, best.outputs = best.metrics | finished.metrics, finished.outputs
    if calibrator := prepared.needs.calibrator:
        _calibrate(calibrator, trained, model)
    spec = prepared.run.spec.finish(model)
    if spec.rounds_weights:
        rounded = scorer.validate(model)
        best.metrics = best.metrics | rounded.metrics | {"adapter_loss": best.metrics["loss"]}
        best.outputs = rounded.outputs
    return spec


def _calibrate(calibrator: Calibrator, trained: TrainedModel, model: PreTrainedModel) -> None:
    run, scorer = trained.prepared.run, trained.scorer
    best, before = scorer.best, scorer.before
    start = Validation({"loss": before["loss"], **before["scores"]}, scorer.start_outputs) if before else None
    finishing = Finishing(
        trained.prepared.evaluator,
        model,
        scorer.corpus,
        Validation(best.metrics, best.outputs, best.vectors),
        start,
        keeps_start=before.get("loss") == best.metrics["loss"],
        is_pretrained=run.spec.start.is_pretrained,
        stays_uncalibrated=run.request.model.recipe == "paper" or is_users(run.spec.model_class),
        prepared=scorer.simple_model,
        training=trained.training_vectors,
        seconds=scorer.seconds_left,
    )
    with eval_mode(model):
        finished, start = calibrator.finish(finishing)
    best.metrics, best.outputs = best.metrics | finished.metrics, finished.outputs
    scorer.before = {}
    if start:
        scorer.record_start(start, before["samples"])
