"""Evaluates during a run, ends the run when validation stops improving, and shows samples."""

from typing import Any

from ...distributed.collectives import from_rank_zero
from ...tasks.needs import Validation
from ...utils.logging import logger
from ..callback import Callback
from ..loop import Step
from ..scoring import eval_mode
from ..trainer import Trainer


def is_evaluation_step(trainer: Trainer, step: Step) -> bool:
    has_time = step.seconds + 2 * trainer.reserved_seconds < trainer.schedule.max_seconds
    return step.is_last or (step.number % trainer.run.hyper.eval_steps == 0 and has_time)


class Evaluation(Callback):
    def on_step_end(self, trainer: Trainer, step: Step) -> None:
        if is_evaluation_step(trainer, step):
            self._evaluate(trainer, step)
            from_rank_zero(None)  # the next exchange would not wait for a long evaluation

    def _evaluate(self, trainer: Trainer, step: Step) -> None:
        scorer = trainer.scorer
        with trainer.whole_model() as model:
            if model is None:
                return
            validation: Validation | None
            if step.is_last:
                validation = scorer.validate_in_time(model, trainer.later_passes)
            else:
                validation = scorer.try_to_validate(model, trainer.schedule.max_seconds - step.seconds)
            if validation is None:
                return
            scorer.consider(model, step.number, validation)
            with eval_mode(model):
                trainer.emit("on_evaluate", validation.metrics)
        patience = trainer.run.hyper.patience
        if patience and scorer.best.evaluations_without_gain >= patience:
            trainer.requests.wind_down = True


class ShowSamples(Callback):
    """Logs the validation metrics, and what the model makes of a few validation examples."""

    def on_evaluate(self, trainer: Trainer, step: Step, metrics: dict[str, Any]) -> None:
        figures = ", ".join(f"validation {name} {value:.4f}" for name, value in metrics.items())
        logger.info(f"Step {step.number}: {figures}")
        is_shown_later = step.is_last and trainer.scorer.before  # beside the samples from before training
        if trainer.scorer.has_time and not is_shown_later:
            for sample in trainer.evaluator.samples(trainer.model, trainer.scorer.sample_records):
                logger.info(f"    {sample.line}")
