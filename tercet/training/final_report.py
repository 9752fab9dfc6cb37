"""Computes the metrics of a finished run, and tells the user what they mean."""

from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedModel

from ..data.batching.ragged import token_lengths
from ..data.corpus.scan import CorpusScan
from ..tasks.base import Metrics, Processor
from .checkpoints.manager import Checkpoint
from .trainer import Trainer


def final_report(
    trainer: Trainer, model: PreTrainedModel, parameters: int, resumed: Checkpoint | None
) -> tuple[dict[str, Any], dict[str, str]]:
    """Score `model`, which holds the best weights. Runs once, in rank 0, without gradients.

    Returns the metrics, and the text of each further file by its name. A text is saved as UTF-8, exactly as it is.
    """
    corpus = trainer.corpus
    processor = trainer.processor
    records = corpus.scan.validation
    best = trainer.best.metrics
    outputs = processor.outputs(model, records)
    examples = len(token_lengths(corpus.first_table)) if processor.has_one_row_per_record else corpus.scan.examples
    metrics = {
        "train_examples": examples if corpus.scan.is_complete else None,
        "validation_examples": len(corpus.scan.validation),
        "parameters": parameters,
        "steps": trainer.step.number,
        "epochs": round(trainer.step.epochs, 3),
        "train_seconds": round(trainer.setup_seconds + trainer.step.seconds, 1),
        "world_size": trainer.accelerator.num_processes,
        "pipeline_stages": trainer.run.request.runtime.pipeline_stages,
        "resumed_from_step": resumed and resumed.step,
        **corpus.counts.to_dict(),
        **best,
        **processor.final_metrics(model, records, corpus.validation_table, best["loss"]),
        **processor.score_outputs(records, outputs),
    }
    if corpus.scan.seen_in_training:
        metrics["without_overlap"] = _score_unseen(processor, model, corpus.scan, outputs)
    return metrics, {}


def _score_unseen(
    processor: Processor[Any], model: PreTrainedModel, scan: CorpusScan, outputs: Sequence[Any]
) -> Metrics:
    """Score the validation records that are not in the training data."""
    unseen = sorted(set(range(len(scan.validation))).difference(scan.seen_in_training))
    records = [scan.validation[index] for index in unseen]
    metrics: Metrics = {"examples": len(records)}
    if records and len(outputs):
        return metrics | processor.score_outputs(records, [outputs[index] for index in unseen])
    if records and len(token_lengths(table := processor.encode_validation(records).table)):
        metrics |= processor.evaluate(model, records, table)
        metrics |= processor.final_metrics(model, records, table, metrics["loss"])
    return metrics


def print_summary(trainer: Trainer, metrics: dict[str, Any]) -> None:
    """Log what the user should know about the result. Runs in rank 0, after the result is saved."""
    if trainer.run.request.data.streaming:
        trainer.corpus.counts.report()
