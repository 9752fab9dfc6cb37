"""Everything that a run needs to go on exactly as it would have: into a checkpoint, and out of one."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from ...hub.download import read_weights
from ...utils.logging import logger
from ..corpus.blocks import Place
from ..loop import Step
from ..options import LIMITS
from ..parallel.replicated import Tensors
from ..preparation import Setup
from ..schedule import Schedule
from .shelf import Checkpoint, Shelf


@dataclass
class State:
    task_name: str
    setup: Setup
    optimizers: list[torch.optim.Optimizer]
    schedule: Schedule
    setup_seconds: float  # that the run's first start took out of its time limit

    def save(self, shelf: Shelf, step: Step) -> Path | None:
        """Every process calls this, and the first writes. Weights that are not finite never replace good ones."""
        layout = self.setup.layout
        generators = gather_object([{name: one.get_rng_state().tolist() for name, one in self._generators().items()}])
        states = {weight: state for optimizer in self.optimizers for weight, state in optimizer.state.items()}
        held = ((name, states.get(weight, {})) for name, weight in layout.weights.items())
        moments = layout.gathered({f"{name}/{key}": value for name, state in held for key, value in state.items()})
        with layout.whole() as model:
            if model is None:
                return None
            if not all(weight.isfinite().all() for weight in model.parameters()):
                logger.info(f"No checkpoint at step {step.number}: the weights are not finite.")
                return None
            return self._write(shelf, step, model, moments, generators)

    def _write(
        self, shelf: Shelf, step: Step, model: PreTrainedModel, moments: Tensors, generators: list[dict[str, Any]]
    ) -> Path:
        setup, validator = self.setup, self.setup.validator
        random = {
            f"{rank}/{name}": torch.tensor(state, dtype=torch.uint8)
            for rank, states in enumerate(generators)
            for name, state in states.items()
        }

        def write(folder: Path) -> None:
            setup.task.save(model, folder)
            save_file(moments, folder / "optimizer.safetensors")
            save_file(random, folder / "random.safetensors")
            if validator.best and validator.best["best_step"] != step.number:
                save_file(validator.best_weights, folder / "best.safetensors")

        winding_down, scaler = self.schedule.winding_down, setup.accelerator.scaler
        record = {
            "task": self.task_name,
            "options": setup.task.options.recorded(),
            "data": setup.digest,
            "step": asdict(step),
            "setup_seconds": self.setup_seconds,
            "peak": self.schedule.peak,
            "winding_down": winding_down and [winding_down.start, winding_down.stop],
            "best": validator.best,
            "evaluations_without_gain": validator.evaluations_without_gain,
            "scaler": scaler and scaler.state_dict(),
        }
        return shelf.add(step.number, record, write)

    def restore(self, checkpoint: Checkpoint) -> Step:
        """The weights are in the model already. Returns the last step that was taken, as the present limits see it."""
        setup, validator, record = self.setup, self.setup.validator, checkpoint.state
        weights = setup.layout.weights
        owners = {
            one: optimizer
            for optimizer in self.optimizers
            for group in optimizer.param_groups
            for one in group["params"]
        }
        for key, value in load_file(checkpoint.folder / "optimizer.safetensors").items():
            name, _, moment = key.rpartition("/")
            if (weight := weights.get(name)) is not None:  # else it is another stage's
                owners[weight].state[weight][moment] = setup.layout.share(value, weight)
        if record["scaler"] and setup.accelerator.scaler:
            setup.accelerator.scaler.load_state_dict(record["scaler"])

        validator.best, validator.evaluations_without_gain = record["best"], record["evaluations_without_gain"]
        best = checkpoint.folder / "best.safetensors"
        if setup.accelerator.is_main_process:
            stored = load_file(best) if best.exists() else read_weights(str(checkpoint.folder))
            validator.best_weights = setup.layout.kept(stored)

        random = load_file(checkpoint.folder / "random.safetensors")
        for name, generator in self._generators().items():  # a process that the run did not have keeps its own seed
            if (state := random.get(f"{setup.accelerator.process_index}/{name}")) is not None:
                generator.set_rng_state(state.clone())
        return self._restore_schedule(record)

    def _restore_schedule(self, record: dict[str, Any]) -> Step:
        step, schedule = Step(**record["step"] | {"place": Place(**record["step"]["place"])}), self.schedule
        schedule.peak = record["peak"] and tuple(record["peak"])
        if all(getattr(schedule.options, name) == record["options"][name] for name in LIMITS):
            schedule.winding_down = record["winding_down"] and range(*record["winding_down"])
            return step
        # Under a longer limit, the same steps are a smaller part of the way.
        progress = schedule.progress(step.number, step.epochs, step.seconds)
        if schedule.peak:
            schedule.peak = schedule.peak[0], schedule.peak[1] * progress / step.progress
        self.setup.validator.evaluations_without_gain = 0
        step.progress, step.is_last = progress, progress >= 1
        return step

    def _generators(self) -> dict[str, Any]:
        """By name, what has `get_rng_state` and `set_rng_state`."""
        device = self.setup.accelerator.device
        return {"cpu": torch} if device.type == "cpu" else {"cpu": torch, device.type: torch.get_device_module(device)}
