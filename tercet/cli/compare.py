"""Train variants of one run with several seeds each, and write a table and their curves."""

from argparse import ArgumentParser
from typing import Any

from .parser import add_training_options, at_least, given


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("base", help="a task, a run's folder, or a file of options that names its task")
    values = "an option or a field of the config, and its values; several give every combination"
    parser.add_argument("--vary", action="append", default=[], metavar="NAME=A,B", help=values)
    parser.add_argument("--seeds", type=at_least(1), metavar="N", help="runs of each variant (default: 3)")
    parser.add_argument("--options", metavar="FILE", help="with a task, a YAML or JSON file of options")
    add_training_options(parser)


def run(base: str, vary: list[str], seeds: int | None, **flags: Any) -> None:
    from ..experiments.runner import compare
    from ..experiments.study import Study

    print(compare(Study.gather(base, vary, seeds, given(**flags))))
