"""Calculate the parameters, memory and pipeline stages of a configuration, without allocating it."""

import json
from argparse import ArgumentParser
from itertools import groupby
from typing import Any

from .parser import add_parts, add_training_options, at_least, given

_SHAPE = ("preset", "config_overrides", "recipe", "vocab_size", "max_seq_length")
_STEP = ("batch_tokens", "gradient_accumulation_steps", "optimizer", "precision", "gradient_checkpointing")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="in place of a preset: a folder, a Hub name or a config.json")
    parser.add_argument("--family", choices=("seq2seq", "bert", "gpt"), help="by default the preset's, or gpt")
    parser.add_argument("--devices", type=at_least(1), default=1, metavar="N", help="in all machines (default: 1)")
    parser.add_argument("--num_machines", type=at_least(1), default=1, metavar="N", help="default: 1")
    parser.add_argument("--cpu", action="store_true", help="calculate for processes on a CPU, and not for GPUs")
    parser.add_argument("--json", action="store_true", dest="as_json", help="print one JSON object")
    add_training_options(parser, [*_SHAPE, *_STEP])
    add_parts(parser)


def run(
    model: str | None, family: str | None, devices: int, num_machines: int, cpu: bool, as_json: bool, **flags: Any
) -> None:
    from ..training.parallel.planning import plan

    found = plan(model, family, devices, num_machines, cpu, **given(**flags))
    print(json.dumps(found) if as_json else _text(**found))


def _text(modes: dict[str, Any], even_stage_counts: list[int], **plan: Any) -> str:
    lines = [
        "{family}: {layers} layers of width {hidden_size:,}, and {vocab_size:,} tokens in the vocabulary",
        "Parameters: {parameters:,}",
        "Operations a token, forward and backward: {operations_a_token:,}",
        "An update: {batch_tokens:,} tokens in examples of {max_seq_length:,}; {optimizer}, {precision}",
    ]
    lines = [line.format(**plan) for line in lines]
    if even_stage_counts:
        lines.append(f"Stage counts that divide the depth: {', '.join(map(str, even_stage_counts))}")
    for name, mode in modes.items():
        lines += ["", f"{name.replace('_', ' ')}: {mode['bytes_a_device'] / 1e9:,.2f} GB a device"]
        if "layers" in mode:
            runs = ", then ".join(f"{len(list(same))} × {layers}" for layers, same in groupby(mode["layers"]))
            lines.append(f"  best split, as stages × layers: {runs}; idle {mode['idle_share']:.0%} of the time")
        lines.append(f"  {mode['command']}")
    return "\n".join(lines)
