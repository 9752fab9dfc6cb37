"""Finding entities: a tag for each token."""

from dataclasses import replace

from ...configuration.heads import TOKEN_CLASSIFICATION
from ...options.groups import HoldOutOptions
from ..spec import TaskSpec

# A GPT has this head too, but would tag each word without the words that follow it.
TAGGER = replace(TOKEN_CLASSIFICATION, classes={"bert": TOKEN_CLASSIFICATION.classes["bert"]})

SPEC = TaskSpec(
    name="tag",
    summary="Train a model that finds entities, on tagged tokens.",
    example="--train_file names.conll --output_dir names --model_name_or_path auto --max_minutes 5",
    task_class=f"{__name__}.task:TaggingTask",
    predictor_class=f"{__name__}.prediction:TaggingPredictor",
    heads=(TAGGER, TOKEN_CLASSIFICATION),
    options=HoldOutOptions,
    extra_options=(
        *("label_names", "train_target_file", "validation_target_file"),
        *("teacher", "teacher_examples", "unlabelled_file"),
    ),
    tunes_encoder=True,
)
