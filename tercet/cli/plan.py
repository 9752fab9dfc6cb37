"""Calculate the parameters, memory and pipeline stages of a configuration, without allocating it."""

import json
from argparse import ArgumentParser
from itertools import groupby
from typing import Any

from ..planning import FAMILIES, PLAN_OPTIONS
from .parser import add_number, add_options, add_parts


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help="A folder, a Hub name or a config.json, in place of --preset.")
    parser.add_argument("--family", choices=FAMILIES, help="Family of the model. Default: that of --preset, or gpt.")
    add_number(parser, "devices", 1, "Number of devices, over all machines.")
    add_number(parser, "num_machines", 1, "Number of machines.")
    parser.add_argument("--cpu", action="store_true", help="Calculate for processes on a CPU. Default: for GPUs.")
    parser.add_argument("--json", action="store_true", dest="as_json", help="Print one JSON object. Default: text.")
    add_options(
        parser,
        PLAN_OPTIONS,
        preset="Size of the model: tiny, small, base, large, or a published one such as gpt2-xl. Default: tiny.",
        vocab_size="Size of the vocabulary. Default: that of a published preset, else 32,000.",
        precision="Precision of the forward pass. Default: bf16, or fp32 with --cpu.",
    )
    add_parts(parser)


def run(as_json: bool, **options: Any) -> None:
    from ..planning.plan import plan

    result = plan(**options)
    print(json.dumps(result) if as_json else _format(**result))


def _format(modes: dict[str, Any], even_stage_counts: list[int], **plan: Any) -> str:
    uses_lora = plan["trained_parameters"] != plan["parameters"]
    lines = [
        "{family}: {layers} layers of width {hidden_size:,}, and {vocab_size:,} tokens in the vocabulary",
        "Parameters: {parameters:,}" + (", and {trained_parameters:,} in the adapters" if uses_lora else ""),
        "FLOPs per token, forward and backward: {operations_a_token:,}",
        "A batch: {batch_tokens:,} tokens in examples of {max_seq_length:,}; {optimizer}, {precision}",
    ]
    lines = [line.format(**plan) for line in lines]
    if even_stage_counts:
        lines.append(f"Stage counts that divide the depth: {', '.join(map(str, even_stage_counts))}")
    for name, mode in modes.items():
        lines += ["", f"{name.replace('_', ' ')}: {mode['bytes_a_device'] / 1e9:,.2f} GB per device"]
        if "layers" in mode:
            runs = ", then ".join(f"{len(list(same))} × {layers}" for layers, same in groupby(mode["layers"]))
            lines.append(f"  best split, as stages × layers: {runs}; idle {mode['idle_share']:.0%} of the time")
        lines.append(f"  {mode['command']}")
    return "\n".join(lines)
