"""The flags with which `translate`, `predict` and `evaluate` are told what to read."""

import argparse
from typing import Any

from ..data.sources.resolve import find_sources, open_dataset
from ..data.sources.source import STANDARD_INPUT, Source
from ..errors import TercetError
from ..training.options import TrainingOptions
from .parser import add_training_options


def add_input(parser: argparse.ArgumentParser, columns: str) -> None:
    files = "a file, several, a folder or a pattern (default: standard input)"
    parser.add_argument("--input", nargs="+", action="extend", metavar="FILE", help=files)
    parser.add_argument("--columns", metavar="TEXT", help=columns)
    add_training_options(parser, ["encoding"])
    add_dataset(parser, "--input", "test")


def add_dataset(parser: argparse.ArgumentParser, instead_of: str, split: str) -> None:
    parser.add_argument(
        "--dataset_name", metavar="TEXT", help=f"in place of {instead_of}, a dataset on the Hub or on disk"
    )
    add_training_options(parser, ["dataset_config_name"])
    parser.add_argument("--split", default=split, metavar="TEXT", help=f"of that dataset (default: {split})")


def chosen_data(files: list[str] | None, flags: dict[str, Any]) -> Any:
    """The files, or else the split that the flags of `add_dataset` name. Those are taken out of `flags`."""
    name, config, split = (flags.pop(key) for key in ("dataset_name", "dataset_config_name", "split"))
    if name is None:
        return files
    if files:
        raise TercetError("Give files or --dataset_name, not both.")
    if isinstance(data := open_dataset(name, config), dict) and split not in data:
        raise TercetError(f"{name} has no split {split!r}. Choose with --split: {', '.join(map(str, data))}.")
    return data[split] if isinstance(data, dict) else data


def input_sources(flags: dict[str, Any]) -> list[Source]:
    """What the flags of `add_input` name. Those are taken out of `flags`."""
    options = TrainingOptions(columns=flags.pop("columns"), encoding=flags.pop("encoding"))  # which checks them
    data = chosen_data(flags.pop("input"), flags)
    return find_sources(STANDARD_INPUT if data is None else data, Source("", options.columns or (), options.encoding))
