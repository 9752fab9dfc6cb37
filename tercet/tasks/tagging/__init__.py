"""Finding entities: a tag for each token."""

from ...configuration.heads import TOKEN_CLASSIFICATION
from ...options.groups import HoldOutOptions
from ..spec import TaskSpec

SPEC = TaskSpec(
    name="tag",
    summary="Train a model that finds entities, on tagged tokens.",
    example="--train_file names.conll --output_dir names --model_name_or_path auto --max_minutes 5",
    task_class=f"{__name__}.task:TaggingTask",
    heads=(TOKEN_CLASSIFICATION,),
    options=HoldOutOptions,
    extra_options=("label_names", "teacher", "teacher_examples", "unlabelled_file"),
    tunes_encoder=True,
)
