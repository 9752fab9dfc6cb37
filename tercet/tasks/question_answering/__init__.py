"""Extractive question answering: the answer is a span of the context."""

from ...configuration.heads import QUESTION_ANSWERING
from ..spec import TaskSpec

SPEC = TaskSpec(
    name="qa",
    summary="Train a model that finds the answer to a question in a text.",
    example="--train_file questions.json --output_dir reader --model_name_or_path google-bert/bert-base-chinese",
    task_class=f"{__name__}.task:QuestionAnsweringTask",
    heads=(QUESTION_ANSWERING,),
    extra_options=("frozen_layers",),
    metric_for_best_model="f1",
)
