"""What `tercet compare` is to run: a base, its variants, and the seeds."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from ..configuration.base_config import choices
from ..configuration.family_configs import CONFIGS
from ..configuration.plugins import run_part_file
from ..errors import TercetError, check_choice
from ..training.option_values import read_options, refuse_unknown
from ..training.options import LIMITS, TrainingOptions
from ..training.tasks import TASKS

Settings = dict[str, Any]  # options, with `task` among them
_OPTIONS = [spec.name for spec in fields(TrainingOptions)]
_FIELDS = list(dict.fromkeys(spec.name for kind in CONFIGS.values() for spec in fields(kind)))
_OWN = ("seed", "output_dir", "resume_from_checkpoint", "overwrite_output_dir", "push_to_hub")


@dataclass
class Study:
    folder: Path
    variants: dict[str, Settings]  # by name
    seeds: list[int]
    then: Settings | None  # a second run, which starts from each variant's model

    @classmethod
    def gather(cls, base: str, vary: Sequence[str], seeds: int | None, flags: Settings) -> Self:
        """Everything that can be checked without data is checked here, before the first run."""
        folder, file = flags.pop("output_dir", None), flags.pop("options", None)
        if not folder:
            raise TercetError("--output_dir is required.")
        if unfit := [name for name in _OWN[2:] if name in flags]:
            raise TercetError(f"--{unfit[0]} does not apply to compare, which goes on by itself where it stopped.")
        if base not in TASKS:
            if not Path(base).exists():
                raise TercetError(f"{base!r} is neither a task ({', '.join(TASKS)}), nor a run's folder or a file.")
            file = str(Path(base, "run.yaml")) if Path(base).is_dir() else base
        written = read_options(file) if file else {}
        named, count, then = (written.pop(key, None) for key in ("variants", "seeds", "then"))
        if any(name in flags for name in LIMITS):
            written = {name: value for name, value in written.items() if name not in LIMITS}
        settings = _changed(written | ({"task": base} if base in TASKS else {}), flags)
        first_seed = TrainingOptions(seed=settings.get("seed", 42)).seed
        settings = {name: value for name, value in settings.items() if name not in _OWN}
        changes = _changes(named, vary)
        variants = {name: _checked(_changed(settings, change)) for name, change in changes.items()}
        count = seeds or count or 3
        if type(count) is not int or count < 1:
            raise TercetError(f"`seeds` must be a whole number above 0, not {count!r}.")
        seed_list = list(range(first_seed, first_seed + count))
        return cls(Path(folder), variants, seed_list, None if then is None else _second_run(then))


def _changes(named: Any, vary: Sequence[str]) -> dict[str, Settings]:
    if not isinstance(named or {}, dict) or not all(isinstance(one or {}, dict) for one in (named or {}).values()):
        raise TercetError("`variants` must map each variant's name to the options that it changes.")
    axes = [{str(name): change or {} for name, change in named.items()}] if named else []
    for text in vary:
        name, _, values = text.partition("=")
        name = name.strip().removeprefix("--").replace("-", "_")
        if not values:
            raise TercetError(f"--vary takes NAME=A,B, not {text!r}.")
        axes.append({f"{name}={value}": {name: value} for value in re.split(r",(?![^[]*\])", values)})
    changes = {
        " ".join(name for name, _ in chosen): {key: value for _, change in chosen for key, value in change.items()}
        for chosen in itertools.product(*(axis.items() for axis in axes))
    }
    if len(changes) < 2:
        raise TercetError("There is nothing to compare. Give --vary NAME=A,B, or `variants` in the file.")
    if fixed := [name for change in changes.values() for name in change if name in (*_OWN, *LIMITS)]:
        raise TercetError(f"{fixed[0]} cannot be varied: all variants get the same seeds and the same budget.")
    return changes


def _second_run(then: Any) -> Settings:
    """It is checked as what it will be: a run that starts from a model."""
    if not isinstance(then, dict):
        raise TercetError("`then` must map options to values, with `task` among them.")
    if fixed := [name for name in then if name in (*_OWN, "model_name_or_path")]:
        raise TercetError(f"`then` cannot set {fixed[0]}: it follows each variant's run, and starts from its model.")
    settings = _changed({}, then) | {"model_name_or_path": "each variant's model"}
    return {name: value for name, value in _checked(settings).items() if name != "model_name_or_path" and value != {}}


def _changed(settings: Settings, change: Mapping[str, Any]) -> Settings:
    """A name that is no option is a field of the config."""
    refuse_unknown("option or field", change, ["task", *_OPTIONS, *_FIELDS])
    of_config = {name: value for name, value in change.items() if name not in ("task", *_OPTIONS)}
    layers = [settings.get("config_overrides"), change.get("config_overrides")]
    layers += [f"{name}={value}" if isinstance(value, str) else {name: value} for name, value in of_config.items()]
    parsed = [TrainingOptions(config_overrides=layer).config_overrides or {} for layer in layers]
    options = {name: value for name, value in change.items() if name not in of_config}
    return settings | options | {"config_overrides": {name: value for layer in parsed for name, value in layer.items()}}


def _checked(settings: Settings) -> Settings:
    if "task" not in settings:
        raise TercetError("The options name no task. Add `task`, or give it as in: tercet compare gpt --options FILE")
    check_choice("task", settings["task"], TASKS)
    options = TrainingOptions.gather(
        {name: settings[name] for name in settings.keys() - {"task"}} | {"output_dir": "."}
    )
    options.check_for(settings["task"])
    for path in options.parts or ():
        run_part_file(path)
    for name, known in choices().items():
        check_choice(name, (options.config_overrides or {}).get(name, known[0]), known)
    if not options.is_limited:
        raise TercetError("An equal budget needs --max_steps, --num_train_epochs or --max_minutes.")
    # Stopping early would cut a budget short, and the machine's speed must not choose a size.
    sized = {"preset": "tiny"} if options.max_minutes and not (options.preset or options.model_name_or_path) else {}
    return settings | sized | {"patience": 0}
