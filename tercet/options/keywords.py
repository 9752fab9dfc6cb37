"""The types of the options as Python keywords, for editors and type checkers. A test compares them with the groups."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypedDict

Data = Any  # files, a DataFrame, a dataset, or a list of rows
FilePath = str | os.PathLike[str]
Names = str | Sequence[str | int]  # as "a,b" or as a list
ConfigFields = str | Mapping[str, Any]  # as "a=1,b=2" or as a dict


def options_among(arguments: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Return the options that a function was given. `arguments` is its `locals()`, and `names` are the options."""
    return {name: arguments[name] for name in names if arguments.get(name) is not None}


class StockKeywords(TypedDict, total=False):
    """The flags of transformers' example scripts."""

    per_device_train_batch_size: int | None
    per_device_eval_batch_size: int | None
    do_train: bool | None
    do_eval: bool | None
    do_predict: bool | None
    test_file: Data
    bf16: bool | None
    fp16: bool | None
    use_cpu: bool | None
    block_size: int | None
    max_length: int | None
    max_source_length: int | None
    pad_to_max_length: bool | None
    dataset_config: str | None
    model_revision: str | None
    model_type: str | None
    task_name: str | None
    text_column: str | None
    summary_column: str | None
    text_column_name: str | None
    label_column_name: str | None
    question_column: str | None
    context_column: str | None
    answer_column: str | None
    predict_with_generate: bool | None
    version_2_with_negative: bool | None
    optim: str | None
    max_train_steps: int | None
    num_warmup_steps: int | None
    checkpointing_steps: int | None
    eval_strategy: str | None
    save_strategy: str | None
    load_best_model_at_end: bool | None
    low_cpu_mem_usage: bool | None


class TrainKeywords(StockKeywords, total=False):
    """The options of `tercet.train` that its signature does not name. None leaves an option open."""

    options: FilePath | None
    train_target_file: Data
    validation_target_file: Data
    unlabelled_file: Data
    dataset_name: Data
    dataset_config_name: str | None
    columns: Names | None
    label_columns: Names | None
    label_names: Names | None
    sheet: str | None
    header: bool | None
    delimiter: str | None
    source_lang: str | None
    target_lang: str | None
    encoding: str | None
    skip_bad_rows: bool | None
    max_train_samples: int | None
    cache: bool | None
    streaming: bool | None
    shuffle_buffer: int | None
    revision: str | None
    keep_layers: int | None
    lora_r: int | None
    lora_alpha: int | None
    lora_target_modules: Names | None
    teacher: FilePath | None
    teacher_examples: int | None
    recipe: str | None
    preset: str | None
    family: str | None
    config_overrides: ConfigFields | None
    parts: Names | FilePath | None
    max_seq_length: int | None
    tokenizer_name: FilePath | None
    tokenizer_type: str | None
    vocab_size: int | None
    lowercase: bool | None
    add_tokens: Names | None
    patience: int | None
    eval_steps: int | None
    batch_tokens: int | None
    batch_examples: int | None
    gradient_accumulation_steps: int | None
    optimizer: str | None
    learning_rate: float | None
    lr_scheduler_type: str | None
    warmup_steps: int | None
    warmup_ratio: float | None
    adam_beta1: float | None
    adam_beta2: float | None
    adam_epsilon: float | None
    weight_decay: float | None
    max_grad_norm: float | None
    label_smoothing_factor: float | None
    sampled_softmax: float | None
    counted_init: bool | None
    frozen_layers: int | None
    skip_dropout: bool | None
    seed: int | None
    device: str | None
    precision: str | None
    fused_kernels: bool | None
    torch_compile: bool | None
    gradient_checkpointing: bool | None
    fsdp: bool | None
    pipeline_stages: int | None
    overwrite_output_dir: bool | None
    resume_from_checkpoint: FilePath | None
    save_steps: int | None
    save_minutes: float | None
    save_total_limit: int | None
    max_eval_samples: int | None
    eval_batch_examples: int | None
    logging_steps: int | None
    report_to: Names | None
    push_to_hub: bool | None
    hub_model_id: str | None
    hub_private_repo: bool | None
    languages: Names | None
    summarization: bool | None
    clean: bool | None
    chinese_script: str | None
    teach_placeholders: bool | None
    source_prefix: str | None
    max_target_length: int | None
    ngrams: bool | None
    num_beams: int | None
    line_by_line: bool | None
    whole_word_mask: bool | None
    user_dictionary: FilePath | None
    presegmented: bool | None
    mlm_probability: float | None
    next_sentence: bool | None
    dialogues: bool | None
    holdout: str | None
    problem_type: str | None
    method: str | None
    long_texts: str | None
    crop_length: int | None
    balance: bool | None
    max_windows: int | None
    doc_stride: int | None
    horizon: int | None
    season: int | None
