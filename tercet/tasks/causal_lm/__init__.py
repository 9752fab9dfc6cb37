"""Predicting the next token: of running text, or of the replies in a dialogue."""

from dataclasses import dataclass

from ...configuration.heads import CAUSAL_LM
from ...options.fields import option
from ..spec import TaskSpec


@dataclass(frozen=True)
class CausalLMOptions:
    dialogues: bool | None = option(
        "Read the data as dialogues or as questions and answers, and learn only the replies.",
        otherwise="true if the columns look like that",
    )


SPEC = TaskSpec(
    name="gpt",
    summary="Train a GPT on running text, or a chat model on dialogues.",
    example="--train_file plays.txt --output_dir plays --max_minutes 3",
    task_class=f"{__name__}.task:TextTask",
    heads=(CAUSAL_LM,),
    options=CausalLMOptions,
    evaluation_options=("dialogues",),
    reading_options=("dialogues",),
    validation_share=0.02,
    scores_start=True,
    scores_vocabulary=True,
)
