"""What happens between the loop's steps: logging, evaluating, and writing checkpoints."""

import time
from contextlib import ExitStack, closing, nullcontext
from functools import partial

import torch

from ..errors import TercetError
from ..utils.logging import logger
from .checkpoints.shelf import Checkpoint, Shelf
from .checkpoints.state import State
from .loop import Step, train_steps
from .mishaps import Interruption, obey
from .optimizers import make_optimizers
from .parallel.launch import as_in_the_first
from .preparation import Setup
from .progress import Progress
from .replay import Replay
from .schedule import Schedule
from .updates import stream_updates


def fit(task_name: str, setup: Setup, resumed: Checkpoint | None, started: float) -> tuple[Step, float]:
    """Returns the last step, and the run's seconds. The first process evaluates, and decides what the clock decides."""
    options, accelerator, validator = setup.task.options, setup.accelerator, setup.validator
    spent = as_in_the_first(resumed.state["setup_seconds"] if resumed else time.monotonic() - started)
    seconds = options.max_minutes and max(1e-6, 60 * options.max_minutes - spent)
    if seconds and seconds < 1:
        logger.info(f"Set-up used all of --max_minutes {options.max_minutes:g}, so there is time for one step only.")
    state = State(task_name, setup, make_optimizers(setup.layout), Schedule(options, seconds), spent)
    step = before = state.restore(resumed) if resumed else None
    if before and before.is_last:
        return before, spent + before.seconds

    shelf, saved_at = Shelf(options.output_dir, options.save_total_limit, resumed), time.monotonic()
    updates = stream_updates(setup.task, setup.corpus, setup.layout.division, before.place if before else None)
    with ExitStack() as stack:
        interruption, progress, replay = stack.enter_context(Interruption()), None, None
        if accelerator.is_main_process:
            progress = stack.enter_context(closing(Progress(options, accelerator.log, before)))
            replay = Replay(setup.task, validator.records[0], before)
        with nullcontext() if before else setup.layout.whole() as model:
            if replay and model:
                replay.take(model, step=0)
        at_hand = None if setup.layout.splits_model else setup.model
        for step in train_steps(setup.layout, state.optimizers, updates, state.schedule, before):
            evaluates = step.is_last or step.number % (options.eval_steps or 1) == 0
            with setup.layout.whole() if evaluates else nullcontext(at_hand) as model:
                if progress and replay:
                    progress.record(step, partial(validator.evaluate, model) if evaluates else None)
                    replay.note(step, model)
            patience = options.patience if evaluates else 0
            if patience and as_in_the_first(validator.evaluations_without_gain) >= patience:
                state.schedule.wind_down(step.number)

            overdue = accelerator.is_main_process and time.monotonic() - saved_at >= 60 * options.save_minutes
            signal, overdue = _in_any_process(setup, interruption.received, overdue)
            if signal or overdue or step.is_last or (options.save_steps and step.number % options.save_steps == 0):
                folder, saved_at = state.save(shelf, step), time.monotonic()
                if signal:
                    logger.info(
                        f"Stopped at step {step.number}, in {folder}. Go on with --resume_from_checkpoint latest."
                    )
                    obey(signal)
    if step is None or step is before:
        raise TercetError("The stream has no more examples to train on.")
    return step, spent + step.seconds


def _in_any_process(setup: Setup, *values: int) -> list[int]:
    if setup.accelerator.num_processes == 1:
        return list(values)
    gathered = setup.accelerator.gather(torch.tensor([values], device=setup.accelerator.device))
    return gathered.amax(0).tolist()
