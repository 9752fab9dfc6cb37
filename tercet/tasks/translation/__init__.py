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
    clean: bool = option(
        "Leave out and count the pairs that are untranslated, in the wrong language or badly matched in length.", False
    )
    chinese_script: str | None = option(
        "Convert the Chinese texts to this script, with OpenCC.",
        otherwise="they stay as they are",
        choices=("simplified", "traditional"),
    )
    teach_placeholders: bool | None = option(
        "Put placeholder tokens into some pairs, so that the model learns to copy placeholders and tags.",
        otherwise="true for a new translator under --recipe fast, and for a pretrained one that has learnt this",
    )
    source_prefix: str | None = option(
        'Text to put before each source, such as "summarize: " for T5. The model keeps it for later use.',
        otherwise="none, or what the model was trained with",
    )
    max_target_length: int | None = option("Cut each target, and each output, to this many tokens.", at_least=2)
    num_beams: int | None = option("Width of the model's beam search.", otherwise="4, or that of a pretrained model")


SPEC = TaskSpec(
    name="seq2seq",
    summary="Train a translator or a summarizer on pairs of texts.",
    example="--train_file pairs.tsv --output_dir en-zh --max_minutes 10",
    task_class=f"{__name__}.task:TranslationTask",
    heads=(SEQ2SEQ_LM,),
    options=TranslationOptions,
    evaluation_options=("summarization", "chinese_script"),
    reading_options=("clean", "chinese_script"),
    extra_options=("train_target_file", "validation_target_file", "source_lang", "target_lang"),
    max_epochs=40.0,
    scores_start=True,
    is_parallel=True,
    scores_vocabulary=True,
)
