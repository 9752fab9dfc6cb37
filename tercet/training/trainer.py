"""Drives the loop, calls the callbacks between its steps, and holds all state that a checkpoint needs."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from ..distributed.collectives import from_rank_zero, max_over_ranks
from ..errors import TercetError
from ..options.groups import LIMITS
from ..tasks.base import NeedsClearGain
from ..utils.logging import logger
from .budget import SHARES
from .callback import Callback
from .checkpoints.manager import Checkpoint, CheckpointManager
from .checkpoints.tensors import gather_optimizer_state, gather_random_state, load_optimizer_state, load_random_state
from .dataloader import iterate_batches
from .loop import Step, train_steps
from .optim.optimizers import make_optimizers
from .optim.schedule import Schedule
from .resolved_run import PreparedRun
from .scoring import BestModel, Scorer


@dataclass
class Requests:
    """What the callbacks asked for after this step. A request in one process holds for all."""

    wind_down: int = False
    stop: int = False
    save: int = False
    signal: int = 0  # the number of a signal that is to end the process


class Trainer:
    def __init__(self, prepared: PreparedRun) -> None:
        self.run = prepared.run
        self.checkpoint = prepared.checkpoint
        self.processor = prepared.processor
        self.evaluator = prepared.evaluator
        self.tokenizer = prepared.processor.tokenizer
        self.corpus = prepared.corpus
        self.strategy = prepared.strategy
        self.accelerator = prepared.strategy.accelerator
        self.callbacks: Sequence[Callback] = ()
        self.model: PreTrainedModel | None = None if self.strategy.splits_model else self.strategy.model

        self.scorer = Scorer(prepared)
        self.later_passes = self.evaluator.final_passes + int(self.run.spec.rounds_weights)  # after the last evaluation
        self.setup_seconds = 0.0  # until the first step, in the run's first start
        self.reserved_seconds = 0.0  # of the time limit, for the last scoring and for saving
        self.optimizers = make_optimizers(self.strategy, self.run.hyper, self.run.spec.start.is_pretrained)
        self.schedule = Schedule(self.run.hyper)
        self.step = Step()
        self.requests = Requests()

    def fit(self, callbacks: Sequence[Callback]) -> None:
        self.callbacks = callbacks
        if self.checkpoint:
            self._resume(self.checkpoint)
        else:
            self._start()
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

    def _start(self) -> None:
        """Score the baselines and the starting model, and find how much of the time limit is left for steps."""
        scorer, budget = self.scorer, self.scorer.budget
        scores_start = self.run.spec.scores_start
        last_passes = 1 + self.later_passes
        with self.whole_model() if budget.is_limited or scores_start else nullcontext() as model:
            if self.accelerator.is_main_process:
                scorer.fit_baselines()
                if budget.is_limited:
                    scorer.fit_into(model, budget.allowance(SHARES.scoring), int(scores_start) + last_passes)
                if scores_start:  # it is the best model until a step of training beats it
                    validation = scorer.validate_in_time(model, last_passes)
                    logger.info(f"Before training: validation loss {validation.metrics['loss']:.4f}")
                    scorer.consider(model, 0, validation)
                    scorer.record_start(validation, scorer.samples(model))
        saving = min(scorer.saving_seconds, SHARES.scoring * budget.seconds) if budget.is_limited else 0.0
        reserved = last_passes * scorer.pass_seconds + saving
        self.setup_seconds, self.reserved_seconds = from_rank_zero((budget.elapsed(), reserved))
        self.schedule = Schedule(self.run.hyper, self.setup_seconds + self.reserved_seconds)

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
        if number := self.requests.signal:  # end as the signal would have, had it not been held back
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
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
            "best": self.scorer.best.metrics,
            "evaluations_without_gain": self.scorer.best.evaluations_without_gain,
            "before": self.scorer.before,
            "unscored_examples": self.scorer.unscored_examples,
            "scaler": scaler and scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = Step.from_state_dict(state["step"])
        self.setup_seconds = state["setup_seconds"]  # only the first start's set-up counts
        self.reserved_seconds = state["reserved_seconds"]
        self.schedule = Schedule(self.run.hyper, self.setup_seconds + self.reserved_seconds)
        self.schedule.load_state_dict(state)
        self.scorer.best = BestModel(state["best"], evaluations_without_gain=state["evaluations_without_gain"])
        self.scorer.before = state["before"]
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
        self.scorer.best.evaluations_without_gain = 0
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
                best = self.scorer.best
                if best.metrics and best.metrics["best_step"] != self.step.number:
                    save_file(best.weights, folder / "best.safetensors")

            return manager.save(self.step.number, self.state_dict(), write_files)

    def _resume(self, checkpoint: Checkpoint) -> None:
        """Restore all but the model's weights, with which the model was built. The clock goes on where it stopped."""
        folder, scorer = checkpoint.folder, self.scorer
        self.load_state_dict(checkpoint.state)
        load_optimizer_state(self.strategy, self.optimizers, load_file(folder / "optimizer.safetensors"))
        load_random_state(self.accelerator, load_file(folder / "random.safetensors"))
        if self.accelerator.is_main_process:
            scorer.fit_baselines()
            best = folder / "best.safetensors"
            weights = load_file(best) if best.exists() else self.run.spec.read_checkpoint(folder)
            scorer.best.weights = self.strategy.copy_off_device(weights)
        lacks_start_outputs = isinstance(self.evaluator, NeedsClearGain) and scorer.best.metrics.get("best_step") == 0
        if lacks_start_outputs or scorer.unscored_examples != checkpoint.state["unscored_examples"]:
            with self.whole_model() as model:
                if model is not None and self.accelerator.is_main_process:
                    scorer.score_best_again(model)
        scorer.budget = scorer.budget.set_to(self.setup_seconds + self.step.seconds)
