"""Evaluates during a run, ends the run when validation stops improving, and shows samples."""

from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedModel

from ...utils.logging import logger
from ..callback import Callback
from ..loop import Step
from ..trainer import Trainer, eval_mode

_SAMPLES = 3


def is_evaluation_step(trainer: Trainer, step: Step) -> bool:
    has_time = (
        step.seconds + 2 * trainer.reserved_seconds < trainer.schedule.max_seconds or not trainer.reserved_seconds
    )
    return step.is_last or (step.number % trainer.run.hyper.eval_steps == 0 and has_time)


class Evaluation(Callback):
    def on_step_end(self, trainer: Trainer, step: Step) -> None:
        if not is_evaluation_step(trainer, step):
            return
        with trainer.whole_model() as model:
            if model is None:
                return
            validation = trainer.validate(model)
            trainer.best.update(model, step.number, validation)
            with eval_mode(model):
                trainer.emit("on_evaluate", validation.metrics)
        patience = trainer.run.hyper.patience
        if patience and trainer.best.evaluations_without_gain >= patience:
            trainer.requests.wind_down = True


class ScoreStart(Callback):
    """Scores a model that can do the task already. It is the best model until a step of training beats it."""

    def on_train_begin(self, trainer: Trainer, step: Step) -> None:
        model = trainer.model
        if step.number or model is None or not trainer.run.spec.scores_start:
            return
        validation = trainer.validate(model)
        logger.info(f"Before training: validation loss {validation.metrics['loss']:.4f}")
        trainer.best.update(model, 0, validation)
        trainer.record_start(validation, compared_samples(trainer, model))


def compared_samples(trainer: Trainer, model: PreTrainedModel) -> list[str]:
    """Return what the model makes of a few validation examples. Any sampling draws the same numbers each time."""
    lines = []
    for record in _sample_records(trainer):
        with eval_mode(model):
            lines += trainer.processor.samples(model, [record])
    return lines


def _sample_records(trainer: Trainer) -> Sequence[Any]:
    records = trainer.corpus.scan.validation
    return records[:: max(1, len(records) // _SAMPLES)][:_SAMPLES]


class ShowSamples(Callback):
    """Logs the validation metrics, and what the model makes of a few validation examples."""

    def on_evaluate(self, trainer: Trainer, step: Step, metrics: dict[str, Any]) -> None:
        figures = ", ".join(f"validation {name} {value:.4f}" for name, value in metrics.items())
        logger.info(f"Step {step.number}: {figures}")
        if step.is_last and trainer.before:  # the final report shows samples, beside those from before training
            return
        for sample in trainer.processor.samples(trainer.model, _sample_records(trainer)):
            logger.info(f"    {sample}")
