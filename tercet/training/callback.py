"""The base class of callbacks."""

from typing import TYPE_CHECKING, Any

from .loop import Step

if TYPE_CHECKING:
    from .trainer import Trainer


class Callback:
    """Watches or steers a run. Override any of the methods, and pass an instance in `tercet.train(callbacks=[…])`.

    Each method gets the trainer, which offers `model`, `tokenizer` and `stop()`, and the last step, which offers
    `number`, `loss`, `learning_rate`, `epochs`, `seconds`, `progress` and `is_last`. Under `fsdp` or
    `pipeline_stages`, `trainer.model` is None except in rank 0's `on_train_begin` and `on_evaluate`.

    Example:
        class StopWhenGood(tercet.Callback):
            def on_evaluate(self, trainer, step, metrics):
                if metrics["accuracy"] > 0.95:
                    trainer.stop()
    """

    def on_train_begin(self, trainer: "Trainer", step: Step) -> None:
        """Called in every process before the first step. `step.number` is 0, unless the run was resumed."""

    def on_step_end(self, trainer: "Trainer", step: Step) -> None:
        """Called in every process after each step."""

    def on_evaluate(self, trainer: "Trainer", step: Step, metrics: dict[str, Any]) -> None:
        """Called in rank 0 after each evaluation. The model is in eval mode, with random generators of its own."""

    def on_log(self, trainer: "Trainer", step: Step, line: dict[str, Any]) -> None:
        """Called in rank 0 with each line of log.jsonl."""

    def on_save(self, trainer: "Trainer", step: Step) -> None:
        """Called in every process when a checkpoint is due."""

    def on_train_end(self, trainer: "Trainer", step: Step) -> None:
        """Called in every process when training ends, also after an error."""
