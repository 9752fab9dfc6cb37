"""What the fused kernels gain, together and one by one. The steps that are compared take turns on the same batch."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import corpora
from harness import Figures, Places, describe_machine, main, spread
from speed import FAMILIES, SAME_SIZE
from trials import apart, now, our_batches, set_up

from tercet.kernels.apply import Kernel, fused_operations
from tercet.training.loop import Step, train_steps
from tercet.training.optim.optimizers import Muon, make_optimizers
from tercet.training.optim.schedule import Schedule

OPERATIONS = ("add_and_norm", "project", "attend", "activate", "score_chunk", "orthogonalize")


def gains(corpus: corpora.Corpus, cases: dict[str, tuple[str, ...]], turns: int, **given: Any) -> Figures:
    """Return the time of a step without each case's kernels, over its time with all."""
    setup = set_up(corpus.task, **corpus.options, max_steps=10**6, **given)
    optimizers = make_optimizers(setup.strategy, setup.run.hyper, setup.run.spec.start.is_pretrained)
    left_out: set[str] = set()

    def run(kernel: Kernel, *arguments: Any, **keywords: Any) -> Any:
        return (kernel.plain if kernel.operation in left_out else kernel.run)(*arguments, **keywords)

    def seconds_without(operations: tuple[str, ...], steps: Iterator[Step]) -> float:
        left_out.clear()
        left_out.update(operations)
        for optimizer in optimizers:
            if isinstance(optimizer, Muon):
                optimizer.fused = "orthogonalize" not in operations
        started = now()
        next(steps)
        return now() - started

    batches = (batch for batch in our_batches(setup) for _ in range(2 * len(cases)))
    steps = train_steps(setup.strategy, optimizers, batches, Schedule(setup.run.hyper), Step())
    ratios: dict[str, list[float]] = {name: [] for name in cases}
    with patch("tercet.training.loop.fused_operations", partial(fused_operations, run=run)):
        for turn, (name, operations) in itertools.product(range(1 + turns), cases.items()):
            order = ((), operations) if turn % 2 else (operations, ())
            seconds = {one: seconds_without(one, steps) for one in order}
            ratios[name].append(seconds[operations] / seconds[()])
    return {name: spread(own[1:]) for name, own in ratios.items()}


def _run(places: Places, precision: str) -> Figures:
    """The run's name is its precision, whatever `--precision` says."""
    cases = {"all": OPERATIONS} | {operation: (operation,) for operation in OPERATIONS}
    trial = partial(apart, gains, precision=precision)
    figures = {name: trial(corpus(places), cases, 11, **SAME_SIZE) for name, corpus in FAMILIES.items()}
    fine_tuning = trial(corpora.sst2(places), {"all": OPERATIONS}, 5, batch_tokens=512, frozen_layers=0)
    return figures | {"fine_tuning": fine_tuning, "machine": describe_machine() | {"precision": precision}}


if __name__ == "__main__":
    main(__doc__, {precision: partial(_run, precision=precision) for precision in ("fp32", "bf16")})
