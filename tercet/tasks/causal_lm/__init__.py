"""Predicting the next token: of running text, or of the replies in a dialogue."""

from ...configuration.heads import CAUSAL_LM
from ..spec import TaskSpec

SPEC = TaskSpec(
    name="gpt",
    summary="Train a GPT on running text, or a chat model on dialogues.",
    example="--train_file plays.txt --output_dir plays --max_minutes 3",
    task_class=f"{__name__}.task:TextTask",
    heads=(CAUSAL_LM,),
    validation_share=0.02,
)
