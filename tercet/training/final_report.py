"""Computes the metrics of a finished run, and tells the user what they mean."""

from typing import Any

from transformers import PreTrainedModel

from .checkpoints.manager import Checkpoint
from .trainer import Trainer


def final_report(
    trainer: Trainer, model: PreTrainedModel, parameters: int, resumed: Checkpoint | None
) -> tuple[dict[str, Any], dict[str, str]]:
    """Score `model`, which holds the best weights. Runs once, in rank 0, without gradients.

    Returns the metrics, and the text of each further file by its name. A text is saved as UTF-8, exactly as it is.
    """
    corpus = trainer.corpus
    best = trainer.best.metrics
    metrics = {
        "train_examples": corpus.scan.examples if corpus.scan.is_complete else None,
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
        **trainer.processor.final_metrics(model, corpus.scan.validation, corpus.validation_table, best["loss"]),
    }
    return metrics, {}


def print_summary(trainer: Trainer, metrics: dict[str, Any]) -> None:
    """Log what the user should know about the result. Runs in rank 0, after the result is saved."""
    if trainer.run.request.data.streaming:
        trainer.corpus.counts.report()
