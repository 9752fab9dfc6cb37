"""What a run would read, without training."""

from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..options import TrainingOptions
from ..tasks import task_class
from ..tasks.task import Task
from .survey import counted

_SHOWN, _SHOWN_CHARACTERS = 5, 500
_SUSPICIOUS = 3  # times longer or shorter than is usual for its source


def describe_data(name: str, options: TrainingOptions) -> dict[str, Any]:
    """Memory grows by a few numbers for each example."""
    task = task_class(name).for_data(options)
    first: list[list[str]] = []
    sizes, wholes, sources = array("i"), array("q"), array("q")
    for record in counted(task.records(task.inputs.training), "Reading"):
        texts = tuple(task.shown(record))
        if len(first) < _SHOWN:
            first.append([text[:_SHOWN_CHARACTERS] + "…" * (len(text) > _SHOWN_CHARACTERS) for text in texts])
        sizes.extend((len(texts[0]), sum(map(len, texts[1:]))))
        wholes.append(hash(texts))
        sources.append(hash(texts[0]))
    lengths = np.asarray(sizes).reshape(-1, 2)
    sides = ("source", "target") if name == "seq2seq" else ("text", "other_texts")
    found = {
        "examples": len(wholes),
        **task.inputs.tally.to_dict(),
        "first": first,
        "lengths": {side: _summary(column) for side, column in zip(sides, lengths.T, strict=True) if column.any()},
        "duplicates": len(wholes) - len(np.unique(wholes)),
    }
    if name == "seq2seq" and len(wholes):
        found["suspicious_length_ratios"] = _suspicious(task, lengths)
    if task.inputs.validation:
        others = np.array([hash(task.shown(record)[0]) for record in task.records(task.inputs.validation)])
        found["validation"] = {"examples": len(others), "also_in_training": int(np.isin(others, sources).sum())}
    return found


def _summary(characters: np.ndarray) -> dict[str, int]:
    shares = {"min": 0, "median": 0.5, "p99": 0.99, "max": 1}
    return {name: round(np.quantile(characters, share)) for name, share in shares.items()}


def _suspicious(task: Task, lengths: np.ndarray) -> dict[str, Any]:
    """Against the corpus's own median, since Chinese is far shorter than its English. Short texts may vary more."""
    expected = lengths[:, 0] * np.median(lengths[:, 1] / lengths[:, 0])
    (odd,) = np.nonzero(np.abs(np.log((lengths[:, 1] + 3) / (expected + 3))) > np.log(_SUSPICIOUS))
    wanted = odd[:_SHOWN].tolist()

    def examples() -> Iterator[list[str]]:
        for number, record in zip(range(max(wanted, default=-1) + 1), task.records(task.inputs.training), strict=False):
            if number in wanted:
                yield [text[:_SHOWN_CHARACTERS] for text in task.shown(record)]

    with task.inputs.tally.paused():
        return {"count": len(odd), "first": list(examples())}
