"""Declares an option as a field of a frozen dataclass, and converts the value that a user gives to the field's type."""

import difflib
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import yaml

from ..configuration.stock_names import own_names
from ..errors import TercetError, check_choice

Group = TypeVar("Group")


class OnResume(Enum):
    """What may happen to an option when a run is resumed."""

    FIXED = auto()  # It is inherited, and another value is refused, since that would change what is learnt.
    FREE = auto()  # It is inherited, and may be given another value.
    LIMIT = auto()  # It is inherited, and may grow.
    FROM_LAUNCH = auto()  # It is not inherited, since the processes may be others now. A change is reported.
    NOT_INHERITED = auto()  # It is recorded, but only the user may set it.
    NOT_RECORDED = auto()  # It concerns one start of the run, and is in neither run.yaml nor a checkpoint.


@dataclass(frozen=True)
class Rules:
    """The help text of an option, and the values that the option accepts."""

    help: str
    otherwise: str = ""  # for the help: what happens when the option is not given, if its default is None
    choices: tuple[str, ...] = ()
    at_least: float | None = None  # without this, a number must be above 0
    below: float = math.inf
    at_most: float = math.inf
    is_data: bool = False  # takes paths or, in Python, the rows themselves
    names_columns: bool = False  # a list that Chinese commas divide too
    opt_in: bool = False  # applies only to the tasks that list it in `TaskSpec.opted_in`
    on_resume: OnResume = OnResume.FIXED


def option(help: str, default: Any = None, **rules: Any) -> Any:
    """Declare a field of an option group. `rules` are the fields of `Rules`."""
    return field(default=default, metadata={"rules": Rules(help, **rules)})


def rules_of(option_field: Field[Any]) -> Rules:
    return option_field.metadata["rules"]


def type_of(option_field: Field[Any]) -> type:
    """Return the plain type of an option: `list` for `list[str] | None`."""
    first: Any = (get_args(option_field.type) or [option_field.type])[0]
    return get_origin(first) or first


def fields_of(*groups: Any) -> dict[str, Field[Any]]:
    """Return the fields of the groups by name."""
    return {one.name: one for group in groups for one in fields(group)}


def make_group(group: type[Group], values: Mapping[str, Any]) -> Group:
    """Make a group from those of the flat `values` that belong to it."""
    return group(**{name: values[name] for name in fields_of(group) if name in values})


def without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def with_defaults(group: Group, defaults: Mapping[str, Any]) -> Group:
    """Return a copy of `group` in which the options that are None have their value from `defaults`."""
    chosen = {name: defaults[name] for name, value in vars(group).items() if value is None and name in defaults}
    return replace(group, **chosen)  # type: ignore[type-var]


_TRUTH_VALUES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", dict: "of the form a=1,b=2"}


def parse_values(given: Mapping[str, Any], known: Mapping[str, Field[Any]]) -> dict[str, Any]:
    """Convert and check each value. None counts as not given, and a name that is not in `known` is refused."""
    given = without_none(given)
    refuse_unknown("option", given, known)
    return {name: parse_value(known[name], value) for name, value in given.items()}


def parse_value(option: Field[Any], value: Any) -> Any:
    rules = rules_of(option)
    if rules.is_data:
        return _paths_as_strings(value)
    if rules.names_columns and isinstance(value, str):
        value = re.sub("[，、；]", ",", value)
    kind = type_of(option)
    try:
        value = _convert(value, kind)
    except (ValueError, TypeError, KeyError, yaml.YAMLError):
        raise TercetError(f"--{option.name} must be {_TYPE_NAMES.get(kind, 'text')}, not {value!r}.") from None
    if rules.choices:
        check_choice(f"--{option.name}", value, rules.choices)
    if kind in (int, float):
        _check_range(option.name, value, rules)
    return own_names(value) if kind is dict else value  # the one such option holds a config's fields


def nearest_name(name: str, known: Collection[str]) -> str | None:
    """Return the known name of which `name` is a slip, or else one that has all its words. A guess would mislead."""
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
    longer = (one for one in known if set(name.split("_")) < set(one.split("_")))
    return close[0] if close else next(longer, None)


def refuse_unknown(what: str, names: Collection[str], known: Collection[str]) -> None:
    """Raise an error, with the nearest known name, for the first of `names` that is not known."""
    for name in names:
        if name not in known:
            nearest = nearest_name(str(name), known)
            suggestion = f" Did you mean {nearest!r}?" if nearest else ""
            raise TercetError(f"Unknown {what} {name!r}.{suggestion}")


def read_options_file(path: str | os.PathLike[str], migrate: Callable[[Any], Any] = dict) -> dict[str, Any]:
    """Read the options in a YAML or JSON file, after `migrate` has brought them up to date.

    The library versions are left out. So is `hub_private_repo`: a file may be someone else's, and only the user can
    ask to publish a model.
    """
    try:
        values = yaml.safe_load(Path(path).read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise TercetError(f"Cannot read the options in {path}: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise TercetError(f"{path} must map option names to values.")
    options = without_none(migrate({str(key).replace("-", "_"): value for key, value in values.items()}))
    return {name: value for name, value in options.items() if name not in ("versions", "hub_private_repo")}


def _check_range(name: str, value: float, rules: Rules) -> None:
    large_enough = value > 0 if rules.at_least is None else value >= rules.at_least
    if not (large_enough and value < rules.below and value <= rules.at_most):
        lower = "above 0" if rules.at_least is None else f"at least {rules.at_least}"
        upper = f" and below {rules.below}" if rules.below < math.inf else ""
        upper += f" and at most {rules.at_most}" if rules.at_most < math.inf else ""
        raise TercetError(f"--{name} must be {lower}{upper}, not {value}.")


def _convert(value: Any, kind: type) -> Any:
    if kind is bool:
        return _TRUTH_VALUES[str(value).lower()]
    if kind is list and isinstance(value, os.PathLike):
        return [os.fspath(value)]
    if kind is list:
        items = value.split(",") if isinstance(value, str) else value
        return [str(item).strip() for item in items]
    if kind is dict:
        return _parse_assignments(value) if isinstance(value, str) else dict(value)
    if kind is str:
        return str(value) if isinstance(value, int) else os.fspath(value)
    return kind(str(value))


def _parse_assignments(text: str) -> dict[str, Any]:
    """Parse "a=1,b=2" as a YAML mapping, so that numbers, truth values and [lists] get their types."""
    parsed = yaml.safe_load("{" + text.replace("=", ": ") + "}")
    if text.count("=") < len(parsed):
        raise ValueError(text)
    return {key: _as_float_if_possible(value) for key, value in parsed.items()}


def _as_float_if_possible(value: Any) -> Any:
    """Convert a string such as 1e-5, which YAML takes for text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _paths_as_strings(data: Any) -> Any:
    """Turn one path into a string, and several into a list of strings. Rows and datasets stay as they are."""
    items = data if isinstance(data, list | tuple) else [data]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        return data
    return os.fspath(items[0]) if len(items) == 1 else list(map(os.fspath, items))
