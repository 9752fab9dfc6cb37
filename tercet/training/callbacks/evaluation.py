"""Evaluates during a run, ends the run when validation stops improving, and shows samples."""

from typing import Any

from ...utils.logging import logger
from ..callback import Callback
from ..loop import Step
from ..trainer import Trainer, eval_mode

_SAMPLES = 3


def is_evaluation_step(trainer: Trainer, step: Step) -> bool:
    return step.is_last or step.number % trainer.run.hyper.eval_steps == 0


class Evaluation(Callback):
    def on_step_end(self, trainer: Trainer, step: Step) -> None:
        if not is_evaluation_step(trainer, step):
            return
        with trainer.whole_model() as model:
            if model is None:
                return
            with eval_mode(model):
                corpus = trainer.corpus
                metrics = trainer.processor.evaluate(model, corpus.scan.validation, corpus.validation_table)
                trainer.best.update(model, step.number, metrics)
                trainer.emit("on_evaluate", metrics)
        patience = trainer.run.hyper.patience
        if patience and trainer.best.evaluations_without_gain >= patience:
            trainer.requests.wind_down = True


class ShowSamples(Callback):
    """Logs the validation metrics, and what the model makes of a few validation examples."""

    def on_evaluate(self, trainer: Trainer, step: Step, metrics: dict[str, Any]) -> None:
        figures = ", ".join(f"validation {name} {value:.4f}" for name, value in metrics.items())
        logger.info(f"Step {step.number}: {figures}")
        records = trainer.corpus.scan.validation
        for sample in trainer.processor.samples(trainer.model, records[:: max(1, len(records) // _SAMPLES)][:_SAMPLES]):
            logger.info(f"    {sample}")
