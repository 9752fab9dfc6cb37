"""Drives the loop, calls the callbacks between its steps, and holds all state that a checkpoint needs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from ..data.corpus.scan import SEEN_IN_TRAINING
from ..distributed.collectives import from_rank_zero, max_over_ranks
from ..errors import TercetError
from ..options.groups import LIMITS
from ..tasks.base import Fitted, Validation
from ..utils.logging import logger
from .best_model import BestModel
from .budget import scoring_precision, seconds_to_finish
from .callback import Callback
from .checkpoints.manager import Checkpoint, CheckpointManager
from .checkpoints.tensors import gather_optimizer_state, gather_random_state, load_optimizer_state, load_random_state
from .dataloader import iterate_batches
from .failures import exit_for_signal
from .loop import Step, train_steps
from .optim.optimizers import make_optimizers
from .optim.schedule import Schedule
from .resolved_run import PreparedRun, scoring_passes


@dataclass
class Requests:
    """What the callbacks asked for after this step. A request in one process holds for all."""

    wind_down: int = False
    stop: int = False
    save: int = False
    signal: int = 0  # the number of a signal that is to end the process


class Trainer:
    def __init__(self, prepared: PreparedRun, callbacks: Sequence[Callback], started: float) -> None:
        """`started` is when the run began, by `time.monotonic`. The set-up since then counts against the time limit."""
        self.run = prepared.run
        self.processor = prepared.processor
        self.tokenizer = prepared.processor.tokenizer
        self.corpus = prepared.corpus
        self.strategy = prepared.strategy
        self.accelerator = prepared.strategy.accelerator
        self.callbacks = callbacks
        self.model: PreTrainedModel | None = None if self.strategy.splits_model else self.strategy.model

        self.baselines = self.processor.baselines(self.corpus.scan) if self.accelerator.is_main_process else {}
        self.reserved_seconds = self._seconds_to_finish()
        self.setup_seconds = from_rank_zero(time.monotonic() - started - prepared.download_seconds)
        self.optimizers = make_optimizers(self.strategy, self.run.hyper)
        self.schedule = Schedule(self.run.hyper, self.setup_seconds + self.reserved_seconds)
        self.best = BestModel(self.strategy, self.run.spec.changing_weights)
        self.before: dict[str, Any] = {}  # in rank 0: a pretrained model's `loss`, `scores` and `samples` at the start
        self.step = Step()
        self.requests = Requests()

    def _seconds_to_finish(self) -> float:
        """Return how much of the time limit to keep for the first and the last scoring, and for saving."""
        if not self.run.is_hurried or not self.run.task.takes_steps:
            return 0.0
        seconds = 0.0
        with self.whole_model() as model:
            if model is not None and self.accelerator.is_main_process:
                with eval_mode(model), scoring_precision(self.run.machine, is_hurried=True):
                    passes = scoring_passes(self.run.spec)
                    seconds = seconds_to_finish(model, self.processor, self.corpus, passes)
        return from_rank_zero(seconds)

    def validate(self, model: PreTrainedModel) -> Validation:
        with eval_mode(model), scoring_precision(self.run.machine, self.run.is_hurried):
            return self.processor.validate(model, self.corpus.scan.validation, self.corpus.validation_table)

    def record_start(self, validation: Validation, samples: Sequence[str] = ()) -> None:
        """Keep what the model could do before the run, so that the end of the run can say what changed."""
        scores = dict(validation.metrics)
        self.before = {"loss": scores.pop("loss"), "scores": scores, "samples": list(samples)}

    def accept(self, fitted: Fitted) -> None:
        """Take the model as it is, since it was fitted without steps."""
        if fitted.start:
            self.record_start(fitted.start)
        with self.whole_model() as model:
            if model is not None:
                self.best.update(model, 0, fitted.validation)

    def fit(self, resume: Checkpoint | None = None) -> None:
        if resume:
            self._load_checkpoint(resume)
        if self.step.is_last:
            return
        if self.schedule.max_seconds < 1:
            logger.warning("The set-up used all of --max_minutes, so there is time for one step only.")
        start = self.step
        batches = iterate_batches(self.corpus, self.processor, self.run.hyper, self.strategy.shard, start.position)
        with ExitStack() as begun:
            with self.whole_model():
                for callback in self.callbacks:
                    callback.on_train_begin(self, start)
                    begun.callback(self._end_callback, callback)
            for step in train_steps(self.strategy, self.optimizers, batches, self.schedule, start):
                self.step = step
                self.emit("on_step_end")
                self._grant_requests()
        if self.step is start:
            raise TercetError("The stream has no more examples to train on.")

    def _end_callback(self, callback: Callback) -> None:
        callback.on_train_end(self, self.step)

    def emit(self, event: str, *details: Any) -> None:
        """Call the method `event` of every callback."""
        for callback in self.callbacks:
            getattr(callback, event)(self, self.step, *details)

    def stop(self) -> None:
        """End training with the next step. The model is then evaluated and saved as usual."""
        self.requests.stop = True

    def _grant_requests(self) -> None:
        self.requests = Requests(*max_over_ranks(self.accelerator, list(map(int, vars(self.requests).values()))))
        if self.requests.wind_down:
            self.schedule.wind_down(self.step.number)
        if self.requests.stop:
            self.schedule.stop_after_next(self.step.number)
        if self.requests.save or self.requests.signal:
            self.emit("on_save")
        if self.requests.signal:
            exit_for_signal(self.requests.signal)
        self.requests = Requests()

    @contextmanager
    def whole_model(self) -> Iterator[PreTrainedModel | None]:
        """Give rank 0 the whole model, also as `self.model`, and the other processes None. All must call this."""
        usual = self.model
        with self.strategy.whole_model() as whole:
            self.model = usual or whole
            try:
                yield whole
            finally:
                self.model = usual

    # Checkpoints

    def state_dict(self) -> dict[str, Any]:
        """Return the state that JSON can hold. `save_checkpoint` adds the tensors."""
        scaler = self.accelerator.scaler
        return {
            "task": self.run.request.task_spec.name,
            "options": self.run.to_options(),
            "data": self.corpus.scan.digests,
            "step": self.step.state_dict(),
            "setup_seconds": self.setup_seconds,
            "reserved_seconds": self.reserved_seconds,
            **self.schedule.state_dict(),
            **self.best.state_dict(),
            "before": self.before,
            "unscored_examples": self.corpus.counts.skipped[SEEN_IN_TRAINING],
            "scaler": scaler and scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = Step.from_state_dict(state["step"])
        self.setup_seconds = state["setup_seconds"]  # only the first start's set-up counts
        self.reserved_seconds = state["reserved_seconds"]
        self.schedule = Schedule(self.run.hyper, self.setup_seconds + self.reserved_seconds)
        self.schedule.load_state_dict(state)
        self.best.load_state_dict(state)
        self.before = state["before"]
        if state["scaler"] and self.accelerator.scaler:
            self.accelerator.scaler.load_state_dict(state["scaler"])
        options = self.run.hyper.to_options()
        if any(options[name] != state["options"][name] for name in LIMITS):
            self._adapt_to_longer_limits()

    def _adapt_to_longer_limits(self) -> None:
        """Measure the progress again, since the same steps are a smaller part of a longer run."""
        step = self.step
        progress = self.schedule.progress(step.number, step.epochs, step.seconds)
        self.schedule.stretch(progress / step.progress)
        self.best.evaluations_without_gain = 0
        self.step = replace(step, progress=progress, is_last=progress >= 1)

    def save_checkpoint(self, manager: CheckpointManager) -> Path | None:
        """Write a checkpoint in rank 0, and return its folder. Every process must call this."""
        random_state = gather_random_state(self.accelerator)
        optimizer_state = gather_optimizer_state(self.strategy, self.optimizers)
        with self.whole_model() as model:
            if model is None:
                return None
            weights = self.run.spec.changing_weights(model).values()
            if not all(weight.isfinite().all() for weight in weights):  # they must not replace good ones
                logger.warning(f"No checkpoint at step {self.step.number}: the weights are not finite.")
                return None

            def write_files(folder: Path) -> None:
                self.run.spec.save_checkpoint(model, self.tokenizer, folder)
                save_file(optimizer_state, folder / "optimizer.safetensors")
                save_file(random_state, folder / "random.safetensors")
                if self.best.metrics and self.best.metrics["best_step"] != self.step.number:
                    save_file(self.best.weights, folder / "best.safetensors")

            return manager.save(self.step.number, self.state_dict(), write_files)

    def _load_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Restore all but the model's weights, with which the model was built."""
        folder = checkpoint.folder
        self.load_state_dict(checkpoint.state)
        load_optimizer_state(self.strategy, self.optimizers, load_file(folder / "optimizer.safetensors"))
        load_random_state(self.accelerator, load_file(folder / "random.safetensors"))
        if self.accelerator.is_main_process:
            best = folder / "best.safetensors"
            weights = load_file(best) if best.exists() else self.run.spec.read_checkpoint(folder)
            self.best.weights = self.strategy.copy_off_device(weights)
        if self.corpus.counts.skipped[SEEN_IN_TRAINING] != checkpoint.state["unscored_examples"]:
            self.before = {}  # like the best weights, the start was scored on examples that are now left out
            with self.whole_model() as model:
                if model is not None and self.accelerator.is_main_process and self.best.metrics:
                    self.best.score_again(model, self.validate)


@contextmanager
def eval_mode(model: PreTrainedModel) -> Iterator[None]:
    """Use a model in the middle of a run: without dropout or gradients, and on random generators of its own."""
    device = model.eval().device
    with torch.no_grad(), torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        torch.default_generator.manual_seed(0)
        if device.type != "cpu":
            torch.get_device_module(device).manual_seed(0)
        yield
