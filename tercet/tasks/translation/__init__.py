"""Text to text: translation and summarization."""

from dataclasses import dataclass

from ...configuration.heads import SEQ2SEQ_LM
from ...options.fields import option
from ..spec import TaskSpec


@dataclass(frozen=True)
class TranslationOptions:
    summarization: bool | None = option(
        "Treat the targets as summaries: cut long sources, and report ROUGE.",
        otherwise="true if the target column is named like a summary",
    )


SPEC = TaskSpec(
    name="seq2seq",
    summary="Train a translator or a summarizer on pairs of texts.",
    example="--train_file pairs.tsv --output_dir en-zh --max_minutes 10",
    task_class=f"{__name__}.task:TranslationTask",
    heads=(SEQ2SEQ_LM,),
    options=TranslationOptions,
    evaluation_options=("summarization",),
    extra_options=("train_target_file", "validation_target_file", "source_lang", "target_lang"),
    max_epochs=40.0,
    is_parallel=True,
)
