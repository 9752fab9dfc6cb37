"""Declares a command with its arguments, and parses them. Nothing here imports torch, so --help answers at once."""

import argparse
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from ..options.fields import nearest_name, rules_of, type_of
from ..options.stock_flags import ADVICE, STOCK_FLAGS
from ..tasks.registry import ALL_OPTIONS

Arguments = dict[str, dict[str, Any]]  # by name: the keywords of `add_argument`, and the title of a `group` in the help

_METAVARS = {int: "N", float: "X", bool: "true|false"}


class Parser(argparse.ArgumentParser):
    """Accepts `-` for `_` in a flag, accepts no abbreviations, and reports a mistake in one line."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings)

    def parse_command(self, words: Sequence[str]) -> dict[str, Any]:
        """Parse flags and positional arguments in any order.

        A flag takes several files, as the shell expands a pattern, unless the model or the task may follow them.
        """
        for name, action in list(self._option_string_actions.items()):
            self._option_string_actions[name.replace("_", "-")] = action  # the help does not list this spelling
        has_positional = any(not action.option_strings for action in self._actions)
        if has_positional and words and words[0].startswith("-"):
            for action in self._actions:
                action.nargs = 1 if action.nargs == "+" else action.nargs
        return vars(self.parse_intermixed_args(words))

    def error(self, message: str) -> NoReturn:
        if advice := self._advice(message):
            self.exit(2, f"{self.prog}: {message.partition(' (choose')[0]}. {advice}\n")
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")

    def _advice(self, message: str) -> str | None:
        """Say what to type in place of the unknown flag or choice that `message` names."""
        if match := re.search(r"invalid choice: '(.*?)'", message):
            nearest = nearest_name(match[1], [str(word) for one in self._actions for word in one.choices or ()])
            return nearest and f"Did you mean {nearest}?"
        if not (match := re.search(r"unrecognized arguments:.*? --([\w-]+)", message)):
            return None
        name = match[1].replace("-", "_")
        known = [flag[2:] for one in self._actions for flag in one.option_strings if flag.startswith("--")]
        if name in ADVICE and "do_train" in known:
            return f"tercet has no --{name}. {ADVICE[name]}"
        nearest = nearest_name(name, known)
        return nearest and f"Did you mean --{nearest}?"


@dataclass(frozen=True)
class Command:
    run: Callable[..., None]  # takes the parsed arguments as keywords
    summary: str
    arguments: Arguments
    usage: str | None

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.description, parser.usage = self.summary, self.usage
        groups: dict[str | None, Any] = {None: parser}
        for name, declared in self.arguments.items():
            settings = dict(declared)
            if (title := settings.pop("group", None)) not in groups:
                groups[title] = parser.add_argument_group(title)
            groups[title].add_argument(name, **settings)


def command(*parts: Arguments, usage: str | None = None) -> Callable[[Callable[..., None]], Command]:
    """Make a command of a function, whose docstring becomes the summary. Every command also takes --device."""
    arguments = {name: settings for part in parts for name, settings in part.items()}
    arguments.setdefault("--device", flags("device")["--device"])
    return lambda run: Command(run, run.__doc__ or "", arguments, usage)


def argument(name: str, help: str, **settings: Any) -> Arguments:
    return {name: {"help": help, **settings}}


def switch(name: str, help: str, **settings: Any) -> Arguments:
    return argument(name, help, action="store_true", **settings)


def number(name: str, default: float | None, help: str) -> Arguments:
    """Declare a flag for a whole number or, if the default has a fraction, for any number."""
    kind = float if isinstance(default, float) else int
    help = help if default is None else f"{help} Default: {default}."
    return argument(name, help, type=kind, default=default, metavar=_METAVARS[kind])


def flags(*names: str, group: str | None = None, **own_help: str) -> Arguments:
    """Declare flags for options of `train`. The values stay text here, and the called function checks them."""
    return {f"--{name}": _settings_of(name, own_help.get(name)) | {"group": group} for name in names}


def _settings_of(name: str, help: str | None) -> dict[str, Any]:
    option = ALL_OPTIONS.get(name) or STOCK_FLAGS[name]
    rules = rules_of(option)
    default = (rules.otherwise or "none") if option.default is None else str(option.default).lower()
    settings: dict[str, Any] = {
        "metavar": "|".join(rules.choices) or _METAVARS.get(type_of(option), "TEXT"),
        "help": help or (f"{rules.help} Default: {default}." if default else rules.help),
    }
    if type_of(option) is bool:
        settings |= {"nargs": "?", "const": True}
    elif rules.is_data and name.endswith("_file"):
        settings |= {"nargs": "+", "action": "extend", "metavar": "FILE"}
    return settings


PARTS = argument(
    "--parts",
    "Python file that registers the model's own parts. Give only a file that you trust: it is run. Default: none.",
    action="append",
    dest="part_files",
    metavar="FILE",
)


def print_json(results: Iterable[Any]) -> None:
    """Print each result as one line of JSON."""
    for result in results:
        print(json.dumps(result, ensure_ascii=False))
