"""The argument parser, and the flags that several commands share."""

import argparse
import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import Field
from pathlib import Path
from typing import Any, NoReturn

from ..options.fields import fields_of, rules_of, type_of
from ..options.groups import SHARED_GROUPS, TABLE_OPTIONS
from ..tasks.registry import ALL_OPTIONS, DATASET_OPTIONS, TASKS, options_of
from ..tasks.spec import TaskSpec

_PLACEHOLDERS = {int: "N", float: "X", bool: "true|false"}


class Parser(argparse.ArgumentParser):
    """Accepts `-` for `_` in a flag, accepts no abbreviations, and reports a mistake in one line."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings)

    def parse_command(self, arguments: Sequence[str]) -> argparse.Namespace:
        """Parse flags and positional arguments in any order.

        A flag takes several files, as the shell expands a pattern, unless the model or the task may follow them.
        """
        has_positional = any(not action.option_strings for action in self._actions)
        if has_positional and arguments and arguments[0].startswith("-"):
            for action in self._actions:
                action.nargs = 1 if action.nargs == "+" else action.nargs
        return self.parse_intermixed_args(arguments)

    def accept_hyphens(self) -> None:
        """Make each flag known with `-` for `_` too, without listing that spelling in the help."""
        for name, action in list(self._option_string_actions.items()):
            self._option_string_actions[name.replace("_", "-")] = action

    def error(self, message: str) -> NoReturn:
        if match := re.search(r"unrecognized arguments:.*? (--[\w-]+)|invalid choice: '(.*?)'", message):
            known = [str(word) for one in self._actions for word in (*one.option_strings, *(one.choices or ()))]
            if close := difflib.get_close_matches(match[1] or match[2], known, n=1):
                self.exit(2, f"{self.prog}: {message.partition(' (choose')[0]}. Did you mean {close[0]}?\n")
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def add_options(parser: Any, names: Iterable[str], **help_texts: str) -> None:
    """Add flags for these options. Their values stay text here, and the function that gets them checks them."""
    for name in names:
        option = ALL_OPTIONS[name]
        rules = rules_of(option)
        placeholder = "|".join(rules.choices) or _PLACEHOLDERS.get(type_of(option), "TEXT")
        settings: dict[str, Any] = {"metavar": placeholder, "help": help_texts.get(name) or _help_of(option)}
        if type_of(option) is bool:
            settings |= {"nargs": "?", "const": True}
        elif rules.is_data and name.endswith("_file"):
            settings |= {"nargs": "+", "action": "extend", "metavar": "FILE"}
        parser.add_argument(f"--{name}", **settings)


def _help_of(option: Field[Any]) -> str:
    rules = rules_of(option)
    if option.default in (None, ""):
        return f"{rules.help} Default: {rules.otherwise}." if rules.otherwise else rules.help
    return f"{rules.help} Default: {str(option.default).lower()}."


def add_training_options(parser: argparse.ArgumentParser, task: TaskSpec | None = None) -> None:
    """Add every option of a run, in groups. With a `task`, the help shows only the options that apply to it."""
    shown = options_of(task) if task else ALL_OPTIONS
    groups: dict[str | None, type] = {group.__doc__: group for group in SHARED_GROUPS}
    groups |= {f"The task {spec.name}": spec.options for spec in TASKS.values()}
    added: set[str] = set()
    for title, group in groups.items():
        names = [name for name in fields_of(group) if name not in added]
        hidden = {name: argparse.SUPPRESS for name in names if name not in shown}
        add_options(parser.add_argument_group(title), names, **hidden)
        added.update(names)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="A model's folder, or the name of a model on the Hub.")
    add_options(parser, ["revision"])
    add_parts(parser)


def add_parts(parser: argparse.ArgumentParser) -> None:
    text = "Python file to run first, for a model whose author has registered parts. Give only files that you trust."
    parser.add_argument("--parts", action="append", dest="part_files", metavar="FILE", help=text)


def add_input(parser: argparse.ArgumentParser, columns_help: str) -> None:
    """Add the flags that say what `predict` and `translate` read. `input_of` turns them into one value."""
    files_help = "A file, several files, a folder or a pattern. Default: standard input."
    parser.add_argument("--input", nargs="+", action="extend", metavar="FILE", help=files_help)
    add_options(parser, [*TABLE_OPTIONS, *DATASET_OPTIONS], columns=columns_help)
    add_split(parser, "test")


def add_output(parser: argparse.ArgumentParser) -> None:
    text = (
        "File that gets the input's rows and columns, with the results beside them: .csv, .tsv, .xlsx, .xlsm or "
        ".jsonl. "
        "Default: only the results, on standard output."
    )
    parser.add_argument("--output", metavar="FILE", help=text)


def input_of(files: list[str] | None, dataset_name: str | None) -> list[Path] | None:
    if files:
        return list(map(Path, files))
    return None if dataset_name else [Path("-")]


def add_split(parser: argparse.ArgumentParser, default: str) -> None:
    text = f"Split of --dataset_name to read. Default: {default}."
    parser.add_argument("--split", default=default, metavar="TEXT", help=text)


def add_number(parser: argparse.ArgumentParser, name: str, default: float | None, text: str) -> None:
    """Add a flag for a whole number or, if the default has a fraction, for any number."""
    kind = float if isinstance(default, float) else int
    text = text if default is None else f"{text} Default: {default}."
    parser.add_argument(f"--{name}", type=kind, default=default, metavar=_PLACEHOLDERS[kind], help=text)
