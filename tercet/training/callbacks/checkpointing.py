"""Writes checkpoints: by the clock, by steps, at the last step, and when a signal ends the run."""

import time

from torch import nn

from ...options.groups import OutputOptions
from ...utils.logging import logger
from ..callback import Callback
from ..checkpoints.manager import Checkpoint, CheckpointManager
from ..loop import Step
from ..trainer import Trainer


class Checkpointing(Callback):
    def __init__(self, options: OutputOptions, resumed: Checkpoint | None) -> None:
        self.options = options
        self.manager = CheckpointManager(options.output_dir, options.save_total_limit, resumed)
        self.is_resumed = resumed is not None
        self.saved_at = time.monotonic()

    def on_train_begin(self, trainer: Trainer, step: Step) -> None:
        """Copy resumed weights into memory. They are mapped from a file, which Windows could not prune otherwise."""
        if self.is_resumed:
            for weight in trainer.run.spec.changing_weights(trainer.strategy.model).values():
                if type(weight) is nn.Parameter and weight.is_cpu:  # a shard is a copy already
                    weight.data = weight.data.clone()

    def on_step_end(self, trainer: Trainer, step: Step) -> None:
        minutes = (time.monotonic() - self.saved_at) / 60
        due_by_clock = trainer.accelerator.is_main_process and minutes >= self.options.save_minutes
        due_by_steps = self.options.save_steps and step.number % self.options.save_steps == 0
        if step.is_last or due_by_clock or due_by_steps:
            trainer.requests.save = True

    def on_save(self, trainer: Trainer, step: Step) -> None:
        folder = trainer.save_checkpoint(self.manager)
        self.saved_at = time.monotonic()
        if folder and trainer.requests.signal:
            logger.warning(f"Stopped at step {step.number}, in {folder}. Go on with --resume_from_checkpoint latest.")
