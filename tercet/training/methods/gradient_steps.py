"""Trains by gradient steps, with the usual callbacks around the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...utils.logging import is_rank_zero
from ..callback import Callback
from ..callbacks.checkpointing import Checkpointing, Signals
from ..callbacks.evaluation import Evaluation, ShowSamples
from ..callbacks.logging import Logging, Tracking, find_trackers
from ..callbacks.replay import Replay
from ..method import TrainedModel
from ..resolved_run import PreparedRun
from ..trainer import Trainer
from .announcement import record_start, with_repository


@dataclass(frozen=True)
class GradientSteps:
    callbacks: Sequence[Callback] = ()  # one that is a `ShowSamples` replaces the usual samples

    def train(self, prepared: PreparedRun) -> TrainedModel:
        prepared = with_repository(prepared)
        trainer = Trainer(prepared)
        record_start(prepared)
        options = prepared.run.request.output
        reporters: list[Callback] = []
        if is_rank_zero():
            if not any(isinstance(callback, ShowSamples) for callback in self.callbacks):
                reporters.append(ShowSamples())
            reporters += [Logging(options.output_dir, options.logging_steps), Replay(options.output_dir)]
            reporters += [Tracking(tracker, options.output_dir) for tracker in find_trackers(options.report_to)]
        checkpointing = Checkpointing(options, prepared.checkpoint)
        trainer.fit([*reporters, Evaluation(), checkpointing, *self.callbacks, Signals()])
        return TrainedModel(prepared, trainer.scorer, trainer.setup_seconds + trainer.step.seconds, trainer.step)
