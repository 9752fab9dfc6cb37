"""The options of a run. They are checked here, once, whether they came as flags, from a file or as keywords."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from ..errors import TercetError
from ..tokenization.tokenizer_types import TOKENIZER_TYPES
from .option_values import checked, option_type, read_options, refuse_unknown

SHORTEST_INPUT = 8  # tokens: room for the special ones, and some text
LIMITS = ("max_steps", "num_train_epochs", "max_minutes")

_OF_ONE_START = ("overwrite_output_dir", "push_to_hub", "resume_from_checkpoint")
_PROBLEMS = ("single_label_classification", "multi_label_classification", "regression")


def option(help: str, default: Any = None, **rules: Any) -> Any:
    """Rules: `choices`; `least` and `below` for numbers, which are otherwise positive; `tasks` that it is for."""
    return field(default=default, metadata={"help": help, **rules})


@dataclass
class TrainingOptions:
    """None stands for a default that follows from the recipe, the data and the machine."""

    train_file: Any = option("the training data: a file, several, a folder or a pattern", data=True)
    output_dir: str = option("the folder for the model", "")
    overwrite_output_dir: bool = option("write into a folder that is not empty", False)
    train_target_file: Any = option("the targets, line by line with --train_file", data=True, tasks=("seq2seq",))
    validation_file: Any = option("the validation data; without it, some training data is held out", data=True)
    validation_target_file: Any = option("the targets of --validation_file", data=True, tasks=("seq2seq",))
    dataset_name: Any = option("in place of --train_file, a dataset on the Hub or in a folder", data=True)
    dataset_config_name: str | None = option("its configuration, such as en-zh")
    columns: list[str] | None = option("the columns to read, by name or number: source,target or text,label")
    source_lang: str | None = option("the source's column or language", tasks=("seq2seq",))
    target_lang: str | None = option("the target's column or language", tasks=("seq2seq",))
    encoding: str | None = option("of the files, where it cannot be told: gb18030, big5, cp1252 …")
    skip_bad_rows: bool = option("skip and count broken rows and the cut-off end of an archive", False)
    cache: bool = option("keep the encoded corpus on disk; if false, it is held in memory", True)
    streaming: bool = option(
        "encode the data as training goes, with no cache; needs a limit in steps or minutes", False
    )
    shuffle_buffer: int = option("the examples of a stream that are shuffled together", 10_000)

    model_name_or_path: str | None = option("start from this folder or Hub model")
    recipe: str = option("what measures best, or the published set-up", "fast", choices=("fast", "paper"))
    preset: str | None = option("the size: tiny, small, base, large, or a named one such as transformer-base")
    family: str | None = option("the family of a new classifier", choices=("bert", "gpt"), tasks=("classify",))
    config_overrides: dict[str, Any] | None = option("fields of the config, as a=1,b=2")
    parts: list[str] | None = option("Python files that register parts of your own; they are run")
    max_seq_length: int | None = option(
        "tokens in one input; of a series, the steps to look back on", least=SHORTEST_INPUT
    )

    tokenizer_name: str | None = option("use this tokenizer instead of training one")
    tokenizer_type: str | None = option("the tokenizer to train", choices=TOKENIZER_TYPES)
    vocab_size: int | None = option("its largest size; by default it follows the corpus, up to 32,000")
    lowercase: bool = option("lower-case all text", False)
    add_tokens: list[str] | None = option("words to add to the vocabulary; `auto` adds the recurring unknown ones")

    whole_word_mask: bool = option("mask whole words, Chinese ones too", False, tasks=("bert",))
    user_dictionary: str | None = option("a file of terms to keep whole, one a line", tasks=("bert",))
    presegmented: bool = option("the Chinese text has spaces between its words", False, tasks=("bert",))
    next_sentence: bool | None = option("also predict the next sentence; on under paper", tasks=("bert",))
    summarization: bool | None = option("cut long sources, score ROUGE; on for a `summary` column", tasks=("seq2seq",))
    problem_type: str | None = option("by default it follows the labels", choices=_PROBLEMS, tasks=("classify",))
    horizon: int | None = option("the steps to forecast; by default a season", tasks=("forecast",))
    season: int | None = option("the steps of one cycle; by default it follows the dates", tasks=("forecast",))

    max_steps: int | None = option("stop after this many updates")
    num_train_epochs: float | None = option("stop after this many passes over the data")
    max_minutes: float | None = option("stop after this long, set-up included")
    patience: int | None = option("wind down after this many evaluations without a gain; 0 never does", least=0)
    batch_tokens: int | None = option("the padded tokens of one update, over all processes")
    gradient_accumulation_steps: int | None = option("split each update into this many passes, to save memory")

    optimizer: str | None = option("muon uses AdamW for all but the hidden matrices", choices=("muon", "adamw"))
    learning_rate: float | None = option("the peak rate")
    lr_scheduler_type: str | None = option(
        "the decay", choices=("linear", "hold_linear", "cosine", "inverse_sqrt", "constant")
    )
    warmup_steps: int | None = option("updates until the peak rate", least=0)
    warmup_ratio: float | None = option(
        "end the warm-up at this share of the run, if that comes first", least=0, below=1
    )
    adam_beta1: float | None = option("Adam's β1", least=0, below=1)
    adam_beta2: float | None = option("Adam's β2", least=0, below=1)
    adam_epsilon: float | None = option("Adam's ε")
    weight_decay: float | None = option("decoupled decay of the matrices", least=0)
    max_grad_norm: float = option("clip the gradient to this norm; 0 does not clip", 1.0, least=0)
    label_smoothing_factor: float | None = option("the share of probability spread over all classes", least=0, below=1)
    frozen_layers: int | None = option(
        "leave the embeddings and this many lower layers as they are", least=0, tasks=("classify", "tag", "qa")
    )
    precision: str | None = option("by default bf16 where the hardware is fast at it", choices=("bf16", "fp32"))
    torch_compile: bool = option("compile the blocks, which needs a C++ compiler", False)
    gradient_checkpointing: bool | None = option("recompute each block in the backward pass, to save memory")
    fsdp: bool | None = option("shard the weights, gradients and optimizer state over the processes")
    pipeline_stages: int = option("divide the layers of a BERT or a GPT among this many processes", 1)

    eval_steps: int | None = option("updates between evaluations")
    save_steps: int | None = option("updates between checkpoints")
    save_minutes: float = option("minutes between checkpoints", 10.0)
    save_total_limit: int = option("checkpoints to keep", 2, least=2)
    resume_from_checkpoint: str | None = option("`latest`, or the folder of a checkpoint or of a run")
    logging_steps: int = option("updates between lines of log.jsonl", 10)
    report_to: list[str] | None = option("trackers that get those lines too: tensorboard, wandb, mlflow …")
    push_to_hub: bool = option("upload the model when it is trained", False)
    hub_model_id: str | None = option("its repository, as NAME or OWNER/NAME; by default the folder's name")
    hub_private_repo: bool = option("upload to a private repository only", False)
    languages: list[str] | None = option("for the model card, as en,zh; by default a guess from the text")
    seed: int = option("of the weights, the batch order, the masking and the dropout", 42, least=0, below=2**32)

    @classmethod
    def gather(cls, given: Mapping[str, Any]) -> Self:
        """From keywords. Under `options` a YAML or JSON file may be named, whose values the others replace."""
        values = {name: value for name, value in given.items() if value is not None}
        if "options" in values:
            values = read_options(os.fspath(values.pop("options"))) | values
            values.pop("task", None)  # in run.yaml for its reader
        refuse_unknown("option", values, [spec.name for spec in fields(cls)])
        options = cls(**values)
        options.given = set(values)
        if not options.resume_from_checkpoint:
            options.require_data()
        if not options.output_dir:
            raise TercetError("--output_dir is required.")
        return options

    def require_data(self) -> None:
        if self.train_file is None and self.dataset_name is None:
            raise TercetError("--train_file is required, or else --dataset_name.")

    def __post_init__(self) -> None:
        for spec in fields(self):
            if (value := getattr(self, spec.name)) is not None and "data" in spec.metadata:
                setattr(self, spec.name, _with_plain_paths(value))
            elif value is not None:
                setattr(self, spec.name, checked(spec.name, value, option_type(spec.type), spec.metadata))
        self.given: set[str] = set()  # the names that `gather` was given
        if self.source_lang and self.target_lang:
            self.fill(columns=[self.source_lang, self.target_lang])
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise TercetError(f"Unknown --encoding {self.encoding!r}. Try utf-8, gb18030, big5 or cp1252.") from None

    def recorded(self) -> dict[str, Any]:
        """What repeats the run. Leave to overwrite or to upload is not part of it, nor is data that has no name."""
        values = {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.name not in _OF_ONE_START}
        unnamed = [spec.name for spec in fields(self) if "data" in spec.metadata and not _is_named(values[spec.name])]
        return values | dict.fromkeys(unnamed)

    @property
    def model_id(self) -> str:
        return self.hub_model_id or Path(self.output_dir).resolve().name

    @property
    def is_limited(self) -> bool:
        return any(getattr(self, name) for name in LIMITS)

    def applies(self, name: str, task: str) -> bool:
        return task in self.__dataclass_fields__[name].metadata.get("tasks", (task,))

    def check_for(self, task: str) -> None:
        """Refuse options that would have no effect."""
        given = {spec.name: spec for spec in fields(self) if _differs(getattr(self, spec.name), spec.default)}
        for name, spec in given.items():
            if not self.applies(name, task):
                raise TercetError(f"--{name} applies to {' and '.join(spec.metadata['tasks'])}, not to {task}.")
        for name, excluded in (
            ("model_name_or_path", ("preset", "family", "tokenizer_type", "vocab_size")),
            ("tokenizer_name", ("tokenizer_type", "vocab_size")),
            ("presegmented", ("user_dictionary",)),
            ("dataset_name", ("train_file", "train_target_file")),
        ):
            if name in given and (clash := [other for other in excluded if other in given]):
                raise TercetError(f"--{clash[0]} cannot be combined with --{name}, which already settles it.")
        for name, needed in (
            ("validation_target_file", "validation_file"),
            ("dataset_config_name", "dataset_name"),
            ("source_lang", "target_lang"),
            ("target_lang", "source_lang"),
            ("frozen_layers", "model_name_or_path"),
            ("user_dictionary", "whole_word_mask"),
            ("presegmented", "whole_word_mask"),
        ):
            if getattr(self, name) and needed not in given and not self.resume_from_checkpoint:
                raise TercetError(f"--{name} needs --{needed}.")
        if self.streaming and (self.num_train_epochs or not (self.max_steps or self.max_minutes)):
            raise TercetError("A stream's length is unknown, so --streaming needs --max_steps or --max_minutes.")

    def fill(self, **defaults: Any) -> None:
        """Give these values to the options that are still open."""
        for name, value in defaults.items():
            if getattr(self, name) is None:
                setattr(self, name, value)


def _differs(value: Any, default: Any) -> bool:
    return value is not None if default is None else value != default


def _is_named(data: Any) -> bool:
    return isinstance(data, str) or (isinstance(data, list) and all(isinstance(item, str) for item in data))


def _with_plain_paths(data: Any) -> Any:
    """A dataset, a generator or a list of rows stays as it is."""
    several = data if isinstance(data, list | tuple) else [data]
    if not several or not all(isinstance(item, str | os.PathLike) for item in several):
        return data
    return os.fspath(several[0]) if len(several) == 1 else list(map(os.fspath, several))
