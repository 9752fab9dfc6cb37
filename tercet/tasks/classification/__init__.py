"""A label, several labels or a number, for one text or a pair."""

from dataclasses import dataclass

from ...configuration.heads import MULTI_LABEL, REGRESSION, SEQUENCE_CLASSIFICATION, SINGLE_LABEL
from ...options.fields import option
from ...options.groups import MIN_SEQ_LENGTH, HoldOutOptions
from ..spec import FINE_TUNE, FROZEN, HEAD_FIRST, TaskSpec


@dataclass(frozen=True)
class ClassificationOptions(HoldOutOptions):
    problem_type: str | None = option(
        "What the model predicts for each text.",
        otherwise="chosen from the labels",
        choices=(SINGLE_LABEL, MULTI_LABEL, REGRESSION),
    )
    method: str | None = option(
        "How a pretrained encoder learns: frozen fits only a linear head, and head_first then fine-tunes too.",
        otherwise=f"{FINE_TUNE}, or what `auto` chooses",
        choices=(FROZEN, HEAD_FIRST, FINE_TUNE),
    )
    long_texts: str | None = option(
        "What is read of a text longer than --max_seq_length. With windows, all of it is read when predicting.",
        otherwise="head, as in a pipeline, or what the model was trained with",
        choices=("head", "head_and_tail", "windows"),
    )
    crop_length: int | None = option(
        "Train on at most this many tokens of each text, which is faster. Predictions read up to --max_seq_length.",
        otherwise="--max_seq_length, or what `auto` chooses",
        at_least=MIN_SEQ_LENGTH,
    )
    ngrams: bool | None = option(
        "Join a linear model of token n-grams to the encoder. The classes of transformers cannot hold it.",
        otherwise="where it helps in validation, but not with --lora_r or --recipe paper",
    )
    balance: bool = option("If some labels are rare, set the thresholds for the best macro F1.", True)


SPEC = TaskSpec(
    name="classify",
    summary="Train a classifier or a regressor on labelled texts.",
    example="--train_file reviews.csv --output_dir sentiment --model_name_or_path auto --max_minutes 5",
    task_class=f"{__name__}.task:ClassificationTask",
    predictor_class=f"{__name__}.predictor:ClassificationPredictor",
    heads=(SEQUENCE_CLASSIFICATION,),
    options=ClassificationOptions,
    evaluation_options=("long_texts",),
    reading_options=("problem_type",),
    extra_options=("family", "label_columns", "label_names", "teacher", "teacher_examples", "unlabelled_file"),
    tunes_encoder=True,
)
