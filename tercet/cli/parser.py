"""What all commands' arguments have in common."""

import argparse
import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from typing import Any, NoReturn

from ..training.option_values import option_type
from ..training.options import TrainingOptions

READING = ("columns", "encoding", "skip_bad_rows")


class Parser(argparse.ArgumentParser):
    """Takes `-` for `_` and no abbreviations, and reports a mistake in one line."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def parse_command(self, arguments: Sequence[str]) -> argparse.Namespace:
        """A flag takes several files, as the shell gives a pattern; but not if the model or task may follow them."""
        positional = any(not action.option_strings for action in self._actions)
        for action in self._actions if positional and arguments and arguments[0].startswith("-") else ():
            action.nargs = 1 if action.nargs == "+" else action.nargs
        return self.parse_intermixed_args(arguments)

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        action = super().add_argument(*names, **settings)
        for name in action.option_strings:  # known to the parser, but not listed in the help
            self._option_string_actions[name.replace("_", "-")] = action
        return action

    def error(self, message: str) -> NoReturn:
        if match := re.search(r"unrecognized arguments:.*? (--[\w-]+)|invalid choice: '(.*?)'", message):
            known = [
                str(word) for action in self._actions for word in (*action.option_strings, *(action.choices or ()))
            ]
            if close := difflib.get_close_matches(match[1] or match[2], known, n=1):
                self.exit(2, f"{self.prog}: {message.partition(' (choose')[0]}. Did you mean {close[0]}?\n")
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def add_training_options(parser: argparse.ArgumentParser, names: Iterable[str] | None = None) -> None:
    """Flags for these fields of `TrainingOptions`, or for all. They stay text here, and are checked there."""
    specs = {spec.name: spec for spec in fields(TrainingOptions)}
    for spec in (specs[name] for name in names or specs):
        kind, choices = option_type(spec.type), spec.metadata.get("choices")
        shown = "|".join(choices) if choices else {int: "N", float: "X", bool: "true|false"}.get(kind, "TEXT")
        default = f" (default: {spec.default})" if spec.default else ""
        tasks = f"{', '.join(spec.metadata['tasks'])}: " if "tasks" in spec.metadata else ""
        switch: dict[str, Any] = {"nargs": "?", "const": True} if kind is bool else {}
        if "data" in spec.metadata and spec.name.endswith("_file"):
            switch, shown = {"nargs": "+", "action": "extend"}, "FILE"
        parser.add_argument(f"--{spec.name}", metavar=shown, help=tasks + spec.metadata["help"] + default, **switch)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a folder, or the name of a model on the Hub")
    add_parts(parser)


def add_parts(parser: argparse.ArgumentParser) -> None:
    trusted = "run this file first, for a model that has parts of its author's own"
    parser.add_argument("--parts", action="append", dest="part_files", metavar="FILE", help=trusted)


def at_least(least: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (value := kind(text)) >= least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, not {text}")
        return value

    return number


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
