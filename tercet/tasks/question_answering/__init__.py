"""Extractive question answering: the answer is a span of the context."""

from dataclasses import dataclass

from ...configuration.heads import QUESTION_ANSWERING
from ...options.fields import option
from ..spec import TaskSpec


@dataclass(frozen=True)
class QuestionAnsweringOptions:
    max_windows: int | None = option(
        "Read only this many windows of a context, those that share most with the question. 0 reads all.",
        otherwise="all, or what the model was trained with",
        at_least=0,
    )
    doc_stride: int | None = option(
        "Tokens that two neighbouring windows of a context share.",
        otherwise="a third of a window, or what the model was trained with",
        at_least=0,
    )


SPEC = TaskSpec(
    name="qa",
    summary="Train a model that finds the answer to a question in a text.",
    example="--train_file questions.json --output_dir reader --model_name_or_path auto --max_minutes 5",
    task_class=f"{__name__}.task:QuestionAnsweringTask",
    predictor_class=f"{__name__}.task:AnswerPredictor",
    heads=(QUESTION_ANSWERING,),
    options=QuestionAnsweringOptions,
    evaluation_options=("max_windows",),
    tunes_encoder=True,
)
