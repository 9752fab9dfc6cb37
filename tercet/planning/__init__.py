"""Calculates what a configuration would need on some devices, without allocating it."""

FAMILIES = ("seq2seq", "bert", "gpt")  # each is pretrained by the task of the same name
PLAN_OPTIONS = (
    *("preset", "config_overrides", "recipe", "vocab_size", "max_seq_length"),
    *("batch_tokens", "gradient_accumulation_steps", "optimizer", "precision", "gradient_checkpointing"),
    *("lora_r", "lora_target_modules"),
)
