"""The option groups that all tasks share. A task's own options are in the task's folder.

An option that is None was left open by the user. Its value then follows from the recipe, the data or the machine.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..tokenization import TOKENIZER_TYPES
from .fields import OnResume, option

AUTO = "auto"  # as --model_name_or_path: a public checkpoint that suits the data
MIN_SEQ_LENGTH = 8  # tokens: room for the special ones, and some text
_FREE = OnResume.FREE
_BY_RECIPE = "set by the recipe"


def _data(help: str, **rules: Any) -> Any:
    """Declare an option that names data. A resumed run compares the data's content, so its path may change."""
    return option(help, is_data=True, on_resume=_FREE, **rules)


@dataclass(frozen=True)
class DataOptions:
    """Data"""

    train_file: Any = _data("Training data: a file, several files, a folder or a pattern.")
    train_target_file: Any = _data("File of targets, aligned line by line with --train_file.", opt_in=True)
    validation_file: Any = _data("Validation data.", otherwise="some training examples are held out")
    validation_target_file: Any = _data("File of targets, aligned line by line with --validation_file.", opt_in=True)
    unlabelled_file: Any = _data("Texts without labels, for --teacher to label.", opt_in=True)
    dataset_name: Any = _data("Dataset on the Hub or in a folder, to read in place of files.")
    dataset_config_name: str | None = option("Configuration of --dataset_name, such as en-zh.")
    columns: list[str] | None = option(
        "Columns to read, by name or number, such as text,label or 1,2.",
        otherwise="found in the file",
        names_columns=True,
    )
    label_columns: list[str] | None = option(
        "Columns of 0 and 1, one for each label, such as toxic,insult.",
        otherwise="found in the file",
        names_columns=True,
        opt_in=True,
    )
    label_names: list[str] | None = option(
        "Names of the labels or tags that the data gives as numbers, in order from 0, such as O,B-PER,I-PER.",
        names_columns=True,
        opt_in=True,
    )
    sheet: str | None = option("Sheet of a workbook to read.", otherwise="the first visible sheet that has data")
    header: bool | None = option("Whether the first row of a table names the columns.", otherwise="found in the file")
    delimiter: str | None = option("Text between the cells of a row, such as ; or \\t.", otherwise="found in the file")
    source_lang: str | None = option("Column or language to translate from.", opt_in=True)
    target_lang: str | None = option("Column or language to translate into.", opt_in=True)
    encoding: str | None = option("Encoding of the files, such as gb18030, big5 or cp1252.", otherwise="detected")
    skip_bad_rows: bool = option("Skip and count broken rows, and the cut-off end of an archive.", False)
    max_train_samples: int | None = option("Train on only the first so many examples.", otherwise="all")
    cache: bool = option("Keep the tokenized corpus on disk. If false, it is held in memory.", True, on_resume=_FREE)
    streaming: bool = option("Tokenize during training, with no cache. Needs --max_steps or --max_minutes.", False)
    shuffle_buffer: int = option("Number of examples that are shuffled together under --streaming.", 10_000)

    @property
    def uses_cache(self) -> bool:
        return self.cache and not self.streaming


@dataclass(frozen=True)
class ModelOptions:
    """Model"""

    model_name_or_path: str | None = option(
        "Folder or Hub model to start from. For classify, tag, qa and embed, `auto` chooses a public one.",
        otherwise="a new model",
    )
    revision: str | None = option(
        "Branch, tag or commit of a model on the Hub.", otherwise="the main branch", on_resume=_FREE
    )
    keep_layers: int | None = option(
        "Use only this many of the lowest layers of a pretrained model. With 0, a classifier is its n-gram part alone.",
        otherwise="all, unless --max_minutes is too short for an encoder",
        at_least=0,
    )
    lora_r: int | None = option(
        "Rank of LoRA adapters, such as 16. Only the adapters learn, which takes far less memory.",
        otherwise="all weights learn",
    )
    lora_alpha: int | None = option("The LoRA adapters are scaled by this number over --lora_r.", otherwise="32")
    lora_target_modules: list[str] | None = option(
        "Layers that get a LoRA adapter, such as q_proj,v_proj.", otherwise="every linear layer of the blocks"
    )
    teacher: str | None = option("Trained model whose predictions a smaller model learns.", opt_in=True)
    teacher_examples: int | None = option(
        "Number of texts that --teacher labels.", otherwise="as many as --max_minutes allows", opt_in=True
    )
    recipe: str = option(
        "Architecture and optimizer: fast measures best, and paper is as published.", "fast", choices=("fast", "paper")
    )
    preset: str | None = option(
        "Size of a new model: tiny, small, base, large, or a published one such as transformer-base.",
        otherwise="chosen from the corpus size and the time limit",
    )
    family: str | None = option("Family of a new model.", otherwise="bert", choices=("bert", "gpt"), opt_in=True)
    config_overrides: dict[str, Any] | None = option("Fields of the model's config, such as hidden_size=64,dropout=0.")
    parts: list[str] | None = option(
        "Python files that register parts of your own. These files are run.", on_resume=OnResume.NOT_INHERITED
    )
    max_seq_length: int | None = option(
        "Maximum tokens in one input. For a series: the number of past steps that the model reads.",
        otherwise="chosen for the task",
        at_least=MIN_SEQ_LENGTH,
    )


@dataclass(frozen=True)
class TokenizerOptions:
    """Tokenizer"""

    tokenizer_name: str | None = option("Folder or Hub model whose tokenizer is used.", otherwise="one is trained")
    tokenizer_type: str | None = option(
        "Kind of tokenizer to train.", otherwise="wordpiece for a BERT, else bpe", choices=TOKENIZER_TYPES
    )
    vocab_size: int | None = option(
        "Maximum vocabulary size of the new tokenizer.", otherwise="chosen from the corpus size, at most 32,000"
    )
    lowercase: bool | None = option("Lower-case all text.", otherwise="only if a pretrained vocabulary has no capitals")
    add_tokens: list[str] | None = option("Words to add to the vocabulary. `auto` adds the unknown words that recur.")


@dataclass(frozen=True)
class OptimizationOptions:
    """Length of the run, and optimization"""

    max_steps: int | None = option("Stop after this many steps.", otherwise="no limit", on_resume=OnResume.LIMIT)
    num_train_epochs: float | None = option(
        "Stop after this many epochs.", otherwise="when validation stops improving", on_resume=OnResume.LIMIT
    )
    max_minutes: float | None = option(
        "End the run after this many minutes, set-up and scoring included.",
        otherwise="no limit",
        on_resume=OnResume.LIMIT,
    )
    patience: int | None = option(
        "End the run after this many evaluations without a gain. 0 turns this off.",
        otherwise="3 in a run without a limit, else 0",
        at_least=0,
        on_resume=_FREE,
    )
    eval_steps: int | None = option("Steps between evaluations.", otherwise="200 or more", on_resume=_FREE)
    batch_tokens: int | None = option(
        "Padded tokens in one batch, over all processes.", otherwise="chosen from the sizes of the model and the corpus"
    )
    batch_examples: int | None = option(
        "Examples in one batch, over all processes, drawn at random.", otherwise="as many as fit --batch_tokens"
    )
    gradient_accumulation_steps: int | None = option(
        "Split each batch into this many micro-batches, to save memory.",
        otherwise="chosen from the sizes of the model and the batch",
        on_resume=_FREE,
    )
    optimizer: str | None = option(
        "Optimizer of the blocks' matrices. The other weights always use AdamW.",
        otherwise=_BY_RECIPE,
        choices=("muon", "adamw"),
    )
    learning_rate: float | None = option("Peak learning rate.", otherwise=_BY_RECIPE)
    lr_scheduler_type: str | None = option(
        "How the learning rate falls after the warm-up.",
        otherwise=_BY_RECIPE,
        choices=("linear", "hold_linear", "cosine", "inverse_sqrt", "constant"),
    )
    warmup_steps: int | None = option("Steps until the learning rate peaks.", otherwise=_BY_RECIPE, at_least=0)
    warmup_ratio: float | None = option(
        "End the warm-up at this share of the run, if that comes first.", otherwise=_BY_RECIPE, at_least=0, below=1
    )
    adam_beta1: float | None = option(
        "AdamW's beta1, and Muon's momentum.",
        otherwise="0.8 in a new translator's short run, else 0.9",
        at_least=0,
        below=1,
    )
    adam_beta2: float | None = option("AdamW's beta2.", otherwise=_BY_RECIPE, at_least=0, below=1)
    adam_epsilon: float | None = option("AdamW's epsilon.", otherwise=_BY_RECIPE)
    weight_decay: float | None = option("Decoupled weight decay of the matrices.", otherwise=_BY_RECIPE, at_least=0)
    max_grad_norm: float = option("Clip the gradient to this norm. 0 turns clipping off.", 1.0, at_least=0)
    label_smoothing_factor: float | None = option(
        "Share of the probability that is spread over all classes.",
        otherwise="0.1 for an encoder-decoder, else 0",
        at_least=0,
        below=1,
    )
    sampled_softmax: float | None = option(
        "In a training step, score only the batch's own tokens and this share of the others. 1 scores all.",
        otherwise="0.1 for a new model with a large vocabulary in a short run on a CPU, else 1",
        at_most=1,
        opt_in=True,
    )
    counted_init: bool | None = option(
        "Start a new model's token embeddings from which tokens occur together, and train them at a lower rate.",
        otherwise="true under --recipe fast, for a model up to width 256 with at least 1,000 tokens",
        opt_in=True,
    )
    frozen_layers: int | None = option(
        "Do not train the embeddings and this many of the lowest layers of a pretrained model.",
        otherwise="the lower half if --max_minutes pays for less than two epochs, else 0",
        at_least=0,
        opt_in=True,
    )
    skip_dropout: bool | None = option(
        "Train without dropout, which is faster on a CPU. The saved model keeps its dropout rates.",
        otherwise="true if layers are frozen for lack of time",
        opt_in=True,
    )
    seed: int = option(
        "Seed of the weights, the batch order, the masking and the dropout.", 42, at_least=0, below=2**32
    )


@dataclass(frozen=True)
class RuntimeOptions:
    """Hardware"""

    device: str | None = option(
        "Where a model runs.",
        otherwise="auto, which takes a GPU if there is one",
        choices=("auto", "cpu", "cuda", "mps"),
        on_resume=OnResume.NOT_INHERITED,
    )
    precision: str | None = option(
        "Precision of the forward pass.",
        otherwise="bf16 where the hardware is fast at it, else fp16 on a GPU where that is safe, else fp32",
        choices=("bf16", "fp16", "fp32"),
        on_resume=_FREE,
    )
    fused_kernels: bool | None = option(
        "Train with tercet's faster kernels. On a CPU they need a C++ compiler.",
        otherwise="true, except under --recipe paper",
        on_resume=_FREE,
    )
    torch_compile: bool | None = option(
        "Compile the blocks. Needs a C++ compiler.", otherwise="true for a long run on a GPU", on_resume=_FREE
    )
    gradient_checkpointing: bool = option(
        "Recompute each block in the backward pass, to save memory.", False, on_resume=_FREE
    )
    fsdp: bool = option(
        "Shard the weights, gradients and optimizer state over the processes.", False, on_resume=OnResume.FROM_LAUNCH
    )
    pipeline_stages: int = option(
        "Divide the layers of a BERT or a GPT among this many processes.", 1, on_resume=OnResume.FROM_LAUNCH
    )


@dataclass(frozen=True)
class OutputOptions:
    """Output, checkpoints and the Hub"""

    output_dir: str = option("Folder to write the result to. Required.", "", on_resume=_FREE)
    overwrite_output_dir: bool = option(
        "Write into a folder that is not empty.", False, on_resume=OnResume.NOT_RECORDED
    )
    resume_from_checkpoint: str | None = option(
        "Resume from `latest`, or from the folder of a checkpoint or of a run.", on_resume=OnResume.NOT_RECORDED
    )
    save_steps: int | None = option("Steps between checkpoints.", otherwise="only by the clock", on_resume=_FREE)
    save_minutes: float = option("Minutes between checkpoints.", 10.0, on_resume=_FREE)
    save_total_limit: int = option("Number of checkpoints to keep.", 2, at_least=2, on_resume=_FREE)
    max_eval_samples: int | None = option(
        "Score only this many of the validation examples. 0 scores all.",
        otherwise="all, unless that would take a large part of --max_minutes",
        at_least=0,
    )
    eval_batch_examples: int | None = option(
        "Score at most this many examples at once.", otherwise="those of 2,048 tokens", on_resume=_FREE
    )
    logging_steps: int = option("Steps between the lines of log.jsonl.", 10, on_resume=_FREE)
    report_to: list[str] | None = option("Trackers that get the log too: tensorboard, wandb, mlflow.", on_resume=_FREE)
    push_to_hub: bool = option("Upload the model when it is trained.", False, on_resume=OnResume.NOT_RECORDED)
    hub_model_id: str | None = option(
        "Repository to upload to, as NAME or OWNER/NAME.", otherwise="the name of --output_dir", on_resume=_FREE
    )
    hub_private_repo: bool = option(
        "Upload only to a private repository. With false, the model is published.",
        True,
        on_resume=OnResume.NOT_INHERITED,
    )
    languages: list[str] | None = option(
        "Languages for the model card, such as en,zh.", otherwise="detected in the text", on_resume=_FREE
    )

    @property
    def model_id(self) -> str:
        return self.hub_model_id or Path(self.output_dir).resolve().name


@dataclass(frozen=True)
class NoOptions:
    """The option group of a task that has no options of its own."""


@dataclass(frozen=True)
class HoldOutOptions:
    """The option group of a task whose validation split must hold enough of each label."""

    holdout: str | None = option(
        "How validation examples are held out: stratified takes up to a fifth of each label, and random takes 5%%.",
        otherwise="stratified",
        choices=("stratified", "random"),
    )


SHARED_GROUPS = (DataOptions, ModelOptions, TokenizerOptions, OptimizationOptions, RuntimeOptions, OutputOptions)
TABLE_OPTIONS = ("columns", "sheet", "header", "delimiter", "encoding")  # for every command that reads a file
LIMITS = ("max_steps", "num_train_epochs", "max_minutes")
BATCH_SIZES = ("batch_tokens", "batch_examples", "per_device_train_batch_size")  # a run has one of these
TOKENIZER_COMMAND_OPTIONS = (
    *("train_file", "train_target_file", *TABLE_OPTIONS, "skip_bad_rows"),
    *("output_dir", "overwrite_output_dir", "tokenizer_type", "vocab_size", "lowercase"),
)
