"""One vector for each text, so that texts of similar meaning have similar vectors."""

from dataclasses import replace

from ...configuration.heads import BASE
from ..spec import TaskSpec

ENCODER = replace(BASE, classes={"bert": BASE.classes["bert"]})  # of the models without a head, only BERT embeds texts

SPEC = TaskSpec(
    name="embed",
    summary="Train sentence embeddings on scored pairs, matching pairs, triplets, labelled texts or plain text.",
    example="--train_file pairs.csv --output_dir embedder --model_name_or_path auto --max_minutes 5",
    task_class=f"{__name__}.task:EmbeddingTask",
    heads=(ENCODER, BASE),
    extra_options=("label_names",),
    excluded_options=("fsdp", "pipeline_stages", "label_smoothing_factor", "eval_batch_examples"),
    validation_share=0.1,
    scores_start=True,
    tunes_encoder=True,
)
