"""Divides a model's layers into pipeline stages, and calculates how long the stages wait."""

import math
from itertools import pairwise

from ..errors import TercetError
from ..modeling.flops import TokenFlops

STAGED_FAMILIES = ("bert", "gpt")  # those that are a single stack of blocks
_MICRO_BATCHES_PER_STAGE = 4  # which keeps the stages busy for four fifths of the time, or more


def split_into_stages(flops: TokenFlops, stages: int) -> list[range]:
    """Return the layers of each stage, at least one. The slowest stage is as fast as it can be, then the next one."""
    depth = len(flops.blocks)
    check_depth(depth, stages)
    # For each number of layers, the best way to divide them among the stages so far: its costs, and its cuts.
    best: dict[int, tuple[list[float], list[int]]] = {0: ([], [0])}
    for stage in range(1, stages + 1):
        best = {
            stop: min(
                (sorted([*costs, flops.in_stage(range(start, stop))], reverse=True), [*cuts, stop])
                for start, (costs, cuts) in best.items()
                if start < stop
            )
            for stop in range(stage, depth - (stages - stage) + 1)
        }
    _, cuts = best[depth]
    return [range(start, stop) for start, stop in pairwise(cuts)]


def idle_share(flops: TokenFlops, stages: list[range], micro_batches: int) -> float:
    """Return the share of the time that a stage waits, on average.

    Under 1F1B, the first micro-batch goes through all stages, and each further one takes the slowest stage's time.
    """
    duration = flops.total + (micro_batches - 1) * max(map(flops.in_stage, stages))
    return 1 - micro_batches * flops.total / (len(stages) * duration)


def count_micro_batches(full_length_examples: float, accumulation: int, stages: int) -> int:
    """Choose the number of micro-batches for a replica whose share of a batch is `full_length_examples`.

    There are no more micro-batches than examples, except that 1F1B needs one for each stage.
    """
    wanted = max(accumulation, _MICRO_BATCHES_PER_STAGE * stages)
    return max(stages, min(math.ceil(full_length_examples), wanted))


def check_depth(depth: float, stages: int) -> None:
    if depth < stages:
        raise TercetError(f"--pipeline_stages {stages} needs as many layers, but the model has {depth}.")
