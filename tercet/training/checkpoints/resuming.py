"""Whether a run may go on from a checkpoint, and under which options."""

from ...errors import TercetError
from ...utils.logging import logger
from ..options import LIMITS, TrainingOptions
from .shelf import Checkpoint

_TRAINING_DATA = ("train_file", "train_target_file", "dataset_name")
_OF_THE_LAUNCH = ("fsdp", "pipeline_stages")  # never inherited, since the processes may be others now
# These leave what is learnt as it is. The data is compared by its content, wherever it lies now.
_FREE = (
    *(*_TRAINING_DATA, "validation_file", "validation_target_file", "cache"),
    *("output_dir", "gradient_accumulation_steps", "precision", "patience", "eval_steps", "logging_steps"),
    *("torch_compile", "gradient_checkpointing"),
    *("save_steps", "save_minutes", "save_total_limit", "report_to", "hub_model_id", "hub_private_repo", "languages"),
)


def inherit_options(task: str, options: TrainingOptions, checkpoint: Checkpoint) -> None:
    """What the user left open is taken from the checkpoint, so a newer release's defaults change nothing."""
    saved, given = checkpoint.state["options"], options.given
    if checkpoint.state["task"] != task:
        raise TercetError(f"{checkpoint.folder} is from a {checkpoint.state['task']} run, not a {task} one.")
    new_limits = any(name in given and getattr(options, name) != saved[name] for name in LIMITS)
    new_data = given & {"train_file", "dataset_name"}
    for name, before in saved.items():
        now = getattr(options, name)
        if name in _OF_THE_LAUNCH:
            if now != before:
                logger.info(f"--{name} was {before} in that run, and is {now} in this one.")
        elif name == "parts":  # only the user may say which code is run
            continue
        elif name not in given:
            replaced = (new_limits and name in (*LIMITS, "patience")) or (new_data and name in _TRAINING_DATA)
            setattr(options, name, now if replaced or (name == "gradient_checkpointing" and now) else before)
        elif name in LIMITS:
            if before is not None and now < before:
                raise TercetError(f"--{name} was {before:g}, and a resumed run may be longer but not shorter.")
        elif name == "config_overrides" and now.items() <= (before or {}).items():
            options.config_overrides = before  # which also holds the recipe's parts
        elif name not in _FREE and now != before:
            raise TercetError(f"--{name} was {before} in {checkpoint.folder}, and cannot change to {now} on resuming.")
    if options.train_file is None and options.dataset_name is None:
        raise TercetError("That run was given its data in Python. Pass it again, as train_file.")


def check_same_data(digest: list[str], checkpoint: Checkpoint) -> None:
    for name, now, before in zip(("training", "validation"), digest, checkpoint.state["data"], strict=True):
        if now != before:
            option = "--train_file" if name == "training" else "--validation_file"
            raise TercetError(
                f"The {name} data ({option}) is not what {checkpoint.folder} was made with. "
                "To train its model on other data, pass it as --model_name_or_path."
            )
