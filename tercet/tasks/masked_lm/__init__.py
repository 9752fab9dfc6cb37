"""BERT's pretraining: masked tokens or words and, optionally, the next sentence."""

from dataclasses import dataclass

from ...configuration.heads import MASKED_LM, PRETRAINING
from ...options.fields import option
from ..spec import TaskSpec

PUBLISHED_MASKING_RATE = 0.15


@dataclass(frozen=True)
class MaskedLMOptions:
    whole_word_mask: bool = option("Mask whole words, Chinese ones too, in place of single tokens.", False)
    user_dictionary: str | None = option("File of terms that --whole_word_mask keeps whole, one on each line.")
    presegmented: bool = option("Take the spaces in Chinese text as the word boundaries for masking.", False)
    mlm_probability: float | None = option(
        "Share of the tokens that are predicted in training. Validation always takes 0.15.",
        otherwise="0.3 for a new model under --recipe fast, else 0.15",
        below=1,
    )
    next_sentence: bool | None = option(
        "Also train next-sentence prediction.", otherwise="true under --recipe paper, if the corpus has documents"
    )
    line_by_line: bool | None = option(
        "Make each line an example. If false, the lines are joined and cut into blocks of --max_seq_length.",
        otherwise="true, except in a command of transformers' scripts",
    )


SPEC = TaskSpec(
    name="bert",
    summary="Pretrain a BERT on running text, or adapt one to your domain.",
    example="--train_file wiki.txt --output_dir wiki-bert --whole_word_mask --max_minutes 10",
    task_class=f"{__name__}.task:MaskedLMTask",
    heads=(MASKED_LM, PRETRAINING),
    options=MaskedLMOptions,
    evaluation_options=("whole_word_mask",),
    max_epochs=100.0,
    validation_share=0.02,
    scores_start=True,
    scores_vocabulary=True,
)
