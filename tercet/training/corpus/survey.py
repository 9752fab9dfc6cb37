"""One pass over a corpus, for all that must be known before it can be encoded. It holds a bounded part of the text."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tqdm import tqdm

from ...data.corpus.splits import HoldOut, Sample
from ...data.sources.counts import CountsDict
from ...errors import TercetError
from ...utils.logging import is_rank_zero
from .inputs import names_of

if TYPE_CHECKING:
    from ..tasks.task import Task

STREAM_HEAD = 50_000  # records, by which a stream is judged
_SECONDS_BEFORE_THE_BAR = 3
_MOST_KINDS = 50_000


@dataclass
class Survey:
    examples: int  # training records; of a stream, those of its head
    sample: list[Any]  # of them: all, in a small corpus
    witnesses: list[Any]  # for each label or tag, a record that has it
    validation: list[Any]
    held_keys: list[str]  # those of the validation records, if they come from the training data
    complete: bool  # whether the corpus was read to its end
    settled: dict[str, Any] = field(default_factory=dict)  # options that the data decided
    counts: CountsDict = field(default_factory=dict)
    said: dict[str, str] = field(default_factory=dict)

    @classmethod
    def take(cls, task: "Task[Any]") -> Self:
        inputs, streaming = task.inputs, task.options.streaming
        sample: Sample[Any] = Sample()
        candidates: HoldOut[Any] | None = None if inputs.validation else HoldOut()
        witnesses: dict[Any, tuple[int, Any]] = {}
        with inputs.tally.paused() if streaming else nullcontext():  # training will read the head again
            records = islice(task.records(inputs.training), STREAM_HEAD if streaming else None)
            for number, record in enumerate(counted(records, "Reading")):
                if draw := sample.wants_next():
                    sample.add(draw, record, sum(map(len, task.texts(record))))
                if candidates:
                    candidates.add(task.split_key(record, number), record)
                for kind in task.kinds(record):
                    if len(witnesses) < _MOST_KINDS:
                        witnesses.setdefault(kind, (number, record))
        if not sample.seen:
            inputs.tally.report()
            raise TercetError(f"{names_of(inputs.training)} holds no usable examples.")
        if candidates:
            keys, validation = candidates.choose(task.validation_share, task.fewest_validation_groups)
        else:
            keys, validation = [], task.validation_records()
        held = set(keys)
        return cls(
            examples=sample.seen - (len(validation) if candidates else 0),
            sample=[record for number, record in sample.numbered() if task.split_key(record, number) not in held],
            witnesses=list(dict(witnesses.values()).values()),
            validation=validation,
            held_keys=keys,
            complete=not streaming or sample.seen < STREAM_HEAD,
            counts=inputs.tally.to_dict(),
            said=inputs.notices.subjects,
        )

    def training_records(self, task: "Task[Any]") -> Iterator[Any]:
        records, held = task.records(task.inputs.training), set(self.held_keys)
        if not held:
            return records
        return (record for number, record in enumerate(records) if task.split_key(record, number) not in held)

    def save(self, path: Path) -> None:
        with path.open("w", encoding="utf-8") as file:
            file.write(json.dumps(vars(self), ensure_ascii=False, default=str))

    @classmethod
    def load(cls, path: Path, record_type: type) -> Self:
        values = json.loads(path.read_bytes())
        for name in ("sample", "witnesses", "validation"):
            values[name] = [record_type(*map(_with_tuples, record)) for record in values[name]]
        return cls(**values)


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def counted(records: Iterator[Any], doing: str, total: int | None = None) -> Iterator[Any]:
    """With a progress bar, once it has taken a while. A log file keeps every redrawing, so it gets few."""
    started, interval = time.monotonic(), 0.5 if sys.stderr.isatty() else 15
    for done, record in enumerate(records, start=1):
        yield record
        if is_rank_zero() and time.monotonic() - started > _SECONDS_BEFORE_THE_BAR:
            shown = {"unit": " examples", "unit_scale": True, "mininterval": interval, "maxinterval": interval}
            yield from tqdm(records, doing, total, initial=done, **shown)
            return
