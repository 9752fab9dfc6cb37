"""A label, several labels or a number, for one text or a pair."""

from dataclasses import dataclass

from ...configuration.heads import MULTI_LABEL, REGRESSION, SEQUENCE_CLASSIFICATION, SINGLE_LABEL
from ...options.fields import option
from ..spec import TaskSpec


@dataclass(frozen=True)
class ClassificationOptions:
    problem_type: str | None = option(
        "What the model predicts for each text.",
        otherwise="chosen from the labels",
        choices=(SINGLE_LABEL, MULTI_LABEL, REGRESSION),
    )


SPEC = TaskSpec(
    name="classify",
    summary="Train a classifier or a regressor on labelled texts.",
    example="--train_file reviews.csv --output_dir sentiment --model_name_or_path google-bert/bert-base-chinese",
    task_class=f"{__name__}.task:ClassificationTask",
    heads=(SEQUENCE_CLASSIFICATION,),
    options=ClassificationOptions,
    reading_options=("problem_type",),
    extra_options=("family", "frozen_layers", "label_columns", "label_names"),
    metric_for_best_model="accuracy",
)
