"""Computes the metrics of a finished run, and tells the user what they mean."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from transformers import PreTrainedModel

from ...configuration.base_config import TercetConfig
from ...data.batching.ragged import token_lengths
from ...metrics.label_metrics import Judgement, break_down
from ...tasks.needs import Metrics
from ...utils.logging import logger
from ..method import TrainedModel
from ..scoring import Scorer
from .verdict import KEPT_START, LEARNT_NOTHING, Words, is_short, verdict_of
from .verdict_tables import as_terminal_text

_MIN_GAIN = 0.02  # of the validation loss; a fine-tune that changes it by less has not mattered
_ROUNDING_LOSS = 0.1  # the share of an adapter's gain that merging may lose without a warning
_BLIND_SHARE = 0.8  # of the vocabulary's size, which is the perplexity of a blind guess


class Report(NamedTuple):
    metrics: Metrics
    records: Sequence[Any]  # that were scored
    judgements: Sequence[Judgement]  # one for each record, if the task has labels
    verdict: Words | None
    warning: Words | None
    beats_baselines: bool


def final_report(trained: TrainedModel, model: PreTrainedModel) -> Report:
    """Score `model`, which holds the best weights. Runs once, in rank 0."""
    prepared, scorer = trained.prepared, trained.scorer
    evaluator = prepared.evaluator
    records, outputs = scorer.final_outputs(model)
    corpus, scan, best, before = prepared.corpus, scorer.corpus.scan, scorer.best.metrics, scorer.before
    examples = len(token_lengths(corpus.first_table)) if prepared.processor.has_one_row_per_record else scan.examples
    metrics = {
        "train_examples": examples if scan.is_complete else None,
        "validation_examples": len(records),
        "parameters": prepared.parameters,
        "steps": trained.last_step.number,
        "epochs": round(trained.last_step.epochs, 3),
        "train_seconds": round(trained.seconds, 1),
        "world_size": prepared.run.machine.accelerator.num_processes,
        "pipeline_stages": prepared.run.request.runtime.pipeline_stages,
        "resumed_from_step": prepared.checkpoint and prepared.checkpoint.step,
        **corpus.counts.to_dict(),
        **best,
        **evaluator.score(records, outputs),
    }
    if scan.is_cross_validated:
        metrics["cross_validated"] = True
    if scan.seen_in_training:
        metrics["validated_on_training_data"] = True
    if scorer.baselines:
        metrics["baselines"] = {name: evaluator.score(records, own) for name, own in scorer.baselines.items()}
    if scorer.baselines and scorer.baseline_examples:
        metrics["baseline_train_examples"] = scorer.baseline_examples
    if judgements := evaluator.judge(records, outputs):
        metrics |= break_down(judgements, evaluator.f1_average)
    keeps_start = bool(before) and best.get("adapter_loss", best["loss"]) == before["loss"]
    verdict, beats_baselines = None, True
    if any(metrics.get("baselines", {}).values()):
        if scores := before.get("scores"):
            metrics["baselines"]["start"] = scores
        score = next(name for name in evaluator.primary_metrics if name in metrics)
        verdict, beats_baselines = verdict_of(metrics, score, prepared.run.spec.start.is_pretrained, keeps_start)
        metrics["verdict"] = verdict.english
    if before:
        metrics["loss_before"] = before["loss"]
    warning = KEPT_START if keeps_start else None
    if before and not keeps_start:
        _show_before_and_after(scorer, model, metrics)
        if not verdict and (advice := _fine_tuning_warning(metrics)):
            metrics["warning"] = advice
    if _learnt_nothing(metrics, judgements, model.config):
        warning = LEARNT_NOTHING
    if warning:
        metrics["warning"] = warning.english
    return Report(metrics, records, judgements, verdict, warning, beats_baselines)


def _show_before_and_after(scorer: Scorer, model: PreTrainedModel, metrics: Metrics) -> None:
    """Log the two losses and the samples. The samples hold the user's text, so they stay out of metrics.json."""
    lines = [f"Validation loss: {metrics['loss_before']:.4f} before fine-tuning, and {metrics['loss']:.4f} after."]
    for before, after in zip(scorer.before["samples"], scorer.samples(model), strict=False):
        lines += [f"    before: {before}", f"    after:  {after}"]
    logger.info("\n".join(lines))


def _fine_tuning_warning(metrics: Metrics) -> str | None:
    """Say why fine-tuning did not help, or why the merged model lost much of what the adapter had gained."""
    before, after = metrics["loss_before"], metrics["loss"]
    adapter_loss = metrics.get("adapter_loss", after)
    figures = f"the validation loss went from {before:.4f} to {after:.4f}"
    if before - adapter_loss >= _MIN_GAIN * before:
        if after - adapter_loss < _ROUNDING_LOSS * (before - adapter_loss):
            return None
        return (
            f"Rounding the merged weights to 16 bits lost part of what was learnt: {figures}, and with the adapter to "
            f"{adapter_loss:.4f}. Train for longer, or load the adapter with PEFT."
        )
    if is_short(metrics):
        return f"The run was too short to matter: {figures}. Raise --max_minutes, --max_steps or --num_train_epochs."
    return f"Fine-tuning changed little: {figures}. Add examples, or raise --learning_rate."


def _learnt_nothing(metrics: Metrics, judgements: Sequence[Judgement], config: TercetConfig) -> bool:
    """Return whether the model guesses tokens blindly, or finds no label where there are some."""
    if judgements:
        return any(one.true for one in judgements) and not any(one.predicted for one in judgements)
    perplexity = metrics.get("perplexity") or (math.exp(min(100, metrics["loss"])) if config.is_encoder_decoder else 0)
    return perplexity >= _BLIND_SHARE * config.vocab_size


def print_summary(report: Report) -> None:
    """Log what the user should know about the result."""
    metrics = report.metrics
    if "verdict" in metrics:
        logger.info(as_terminal_text(metrics))
        (logger.info if report.beats_baselines else logger.warning)(metrics["verdict"])
    if metrics.get("validated_on_training_data"):
        logger.warning("The validation examples are training examples, so the figures say nothing about new data.")
    if "warning" in metrics:
        logger.warning(metrics["warning"])
