"""Train variants of one run with several seeds each, and write a table and their curves."""

from argparse import ArgumentParser
from typing import Any

from .parser import add_number, add_training_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s BASE --vary NAME=A,B --output_dir FOLDER [options]"
    parser.add_argument("base", help="A task, a run's folder, or a file of options that names its task.")
    text = "An option or a config field, and its values. Repeat the flag to get every combination."
    parser.add_argument("--vary", action="append", default=[], metavar="NAME=A,B", help=text)
    add_number(parser, "seeds", None, "Number of runs of each variant. Default: 3.")
    parser.add_argument("--options", metavar="FILE", help="YAML or JSON file of options, if the base is a task.")
    add_training_options(parser)


def run(**options: Any) -> None:
    from ..experiments.runner import compare, format_table

    print(format_table(compare(**options)))
