"""Lists the callbacks of a run, in the order in which they are called."""

from collections.abc import Sequence

from ...options.groups import OutputOptions
from ...utils.logging import is_rank_zero
from ..callback import Callback
from ..checkpoints.manager import Checkpoint
from .checkpointing import Checkpointing, Signals
from .evaluation import Evaluation, ScoreStart, ShowSamples
from .logging import Logging, Tracking, find_trackers
from .replay import Replay


def with_default_callbacks(
    own: Sequence[Callback], options: OutputOptions, resumed: Checkpoint | None
) -> list[Callback]:
    """Put the usual callbacks around `own`. One of those that is a `ShowSamples` replaces the usual samples."""
    reporters: list[Callback] = []
    if is_rank_zero():
        reporters.append(ScoreStart())
        if not any(isinstance(callback, ShowSamples) for callback in own):
            reporters.append(ShowSamples())
        reporters += [Logging(options.output_dir, options.logging_steps), Replay(options.output_dir)]
        reporters += [Tracking(tracker, options.output_dir) for tracker in find_trackers(options.report_to)]
    return [*reporters, Evaluation(), Checkpointing(options, resumed), *own, Signals()]
