"""Works out which runs a comparison consists of: a base, its variants, and the seeds."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..configuration.base_config import choices
from ..configuration.family_configs import CONFIGS
from ..configuration.plugins import run_part_file
from ..configuration.stock_names import STOCK_NAMES
from ..errors import TercetError, check_choice
from ..options.fields import parse_value, read_options_file, refuse_unknown
from ..options.groups import LIMITS
from ..options.validation import confirm_parts
from ..tasks.registry import ALL_OPTIONS, TASKS
from ..training.checkpoints.migrate import migrate
from ..training.setup.request import parse_request

Settings = dict[str, Any]  # the options of a run, with `task` among them
Vary = Sequence[str] | Mapping[str, Sequence[Any]]  # as ["dropout=0,0.1"], or as {"dropout": [0, 0.1]}

_CONFIG_FIELDS = list(dict.fromkeys(field.name for config in CONFIGS.values() for field in fields(config)))
_NOT_APPLICABLE = ("resume_from_checkpoint", "overwrite_output_dir", "push_to_hub")
_SET_BY_THE_STUDY = ("seed", "output_dir", *_NOT_APPLICABLE)


@dataclass(frozen=True)
class Study:
    folder: Path
    variants: dict[str, Settings]  # by name
    seeds: list[int]
    then: Settings | None  # a second run, which starts from each variant's model


def plan_study(base: str, vary: Vary, seeds: int | None, given: Settings) -> Study:
    """Combine the base, the given options and the variants. All that needs no data is checked before the first run."""
    given = dict(given)
    folder = given.pop("output_dir", None)
    if not folder:
        raise TercetError("--output_dir is required.")
    for name in _NOT_APPLICABLE:
        if name in given:
            raise TercetError(f"--{name} does not apply to compare, which resumes by itself where it stopped.")
    options_file = given.pop("options", None)
    written = _read_base(base, options_file)
    named_variants, written_seeds, then = (written.pop(key, None) for key in ("variants", "seeds", "then"))
    sections = [*(named_variants.values() if isinstance(named_variants, dict) else ()), then]
    if "parts" not in given:  # which replace those at the top of the file
        sections.insert(0, written)
    confirm_parts(sections, given.get("parts"), options_file if base in TASKS else base)
    if any(name in given for name in LIMITS):
        written = {name: value for name, value in written.items() if name not in LIMITS}
    settings = _apply(written, given)
    first_seed = parse_value(ALL_OPTIONS["seed"], settings.get("seed", ALL_OPTIONS["seed"].default))
    settings = {name: value for name, value in settings.items() if name not in _SET_BY_THE_STUDY}
    variants = {name: _checked(_apply(settings, change)) for name, change in _changes(named_variants, vary).items()}
    count = (written_seeds or 3) if seeds is None else seeds
    if type(count) is not int or count < 1:
        raise TercetError(f"`seeds` must be a whole number above 0, not {count!r}.")
    second_run = None if then is None else _second_run(then)
    return Study(Path(folder), variants, list(range(first_seed, first_seed + count)), second_run)


def _read_base(base: str, options_file: str | None) -> Settings:
    """Return the settings of a task with an optional file, of a run's folder, or of a file."""
    if base in TASKS:
        return (read_options_file(options_file, migrate) if options_file else {}) | {"task": base}
    if options_file:
        raise TercetError(f"--options needs a task as the base, and {base} is not one. Give only one of the two files.")
    if not Path(base).exists():
        raise TercetError(f"{base!r} is neither a task ({', '.join(TASKS)}), nor a run's folder or a file.")
    return read_options_file(Path(base, "run.yaml") if Path(base).is_dir() else base, migrate)


def _changes(named: Any, vary: Vary) -> dict[str, Settings]:
    """Return what each variant changes, by its name. The variants are all combinations of `named` and `vary`."""
    if not isinstance(named or {}, dict) or not all(isinstance(one or {}, dict) for one in (named or {}).values()):
        raise TercetError("`variants` must map each variant's name to the options that it changes.")
    axes = [{str(name): change or {} for name, change in named.items()}] if named else []
    for name, values in vary.items() if isinstance(vary, Mapping) else map(_parse_axis, vary):
        axes.append({f"{name}={value}": {name: value} for value in values})
    changes = {
        " ".join(name for name, _ in chosen): {key: value for _, change in chosen for key, value in change.items()}
        for chosen in itertools.product(*(axis.items() for axis in axes))
    }
    if len(changes) < 2:
        raise TercetError("There is nothing to compare. Give --vary NAME=A,B, or `variants` in the file.")
    if fixed := [name for change in changes.values() for name in change if name in (*_SET_BY_THE_STUDY, *LIMITS)]:
        raise TercetError(f"{fixed[0]} cannot be varied: all variants get the same seeds and the same budget.")
    return changes


def _parse_axis(text: str) -> tuple[str, list[str]]:
    """Parse NAME=A,B. A comma inside [brackets] belongs to a value."""
    name, _, values = text.partition("=")
    if not values:
        raise TercetError(f"--vary takes NAME=A,B, not {text!r}.")
    return name.strip().removeprefix("--").replace("-", "_"), re.split(r",(?![^[]*\])", values)


def _second_run(then: Any) -> Settings:
    """Check the settings of `then` as those of a run that starts from a model."""
    if not isinstance(then, dict):
        raise TercetError("`then` must map options to values, with `task` among them.")
    if fixed := [name for name in then if name in (*_SET_BY_THE_STUDY, "model_name_or_path")]:
        raise TercetError(f"`then` cannot set {fixed[0]}: it follows each variant's run, and starts from its model.")
    settings = _checked(_apply({}, then) | {"model_name_or_path": "each variant's model"})
    return {name: value for name, value in settings.items() if name != "model_name_or_path" and value != {}}


def _apply(settings: Settings, change: Mapping[str, Any]) -> Settings:
    """Return `settings` with `change`. A name that is no option is a field of the config."""
    refuse_unknown("option or field", change, ["task", *ALL_OPTIONS, *_CONFIG_FIELDS, *STOCK_NAMES])
    options = {name: value for name, value in change.items() if name == "task" or name in ALL_OPTIONS}
    layers = [settings.get("config_overrides"), change.get("config_overrides")]
    for name, value in change.items():
        if name not in options:
            layers.append(f"{name}={value}" if isinstance(value, str) else {name: value})
    overrides: dict[str, Any] = {}
    for layer in filter(None, layers):
        overrides |= parse_value(ALL_OPTIONS["config_overrides"], layer)
    return settings | options | {"config_overrides": overrides}


def _checked(settings: Settings) -> Settings:
    """Check the settings of one run, and return them with what an equal budget needs."""
    if "task" not in settings:
        raise TercetError("The options name no task. Add `task`, or give it as in: tercet compare gpt --options FILE")
    options = {name: value for name, value in settings.items() if name != "task"}
    request = parse_request(settings["task"], options | {"output_dir": "."})
    for path in request.model.parts or ():
        run_part_file(path)
    for name, known in choices().items():
        check_choice(name, (request.model.config_overrides or {}).get(name, known[0]), known)
    if not request.values.keys() & set(LIMITS):
        raise TercetError("An equal budget needs --max_steps, --num_train_epochs or --max_minutes.")
    if request.optimization.max_minutes and not (request.model.preset or request.model.model_name_or_path):
        settings = settings | {"preset": "tiny"}  # the machine's speed must not choose the size
    return settings | {"patience": 0}  # stopping early would cut a budget short
