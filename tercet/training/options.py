"""The options of a run. They are checked here, once, whether they came as flags, from a file or as keywords."""

import difflib
import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self, get_args

import yaml

from ..errors import TercetError, check_choice
from ..tokenization.kinds import TOKENIZER_TYPES

SHORTEST_INPUT = 8  # tokens: room for the special ones, and some text

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_PROBLEMS = ("single_label_classification", "multi_label_classification", "regression")


def option(help: str, default: Any = None, **rules: Any) -> Any:
    """Rules: `choices`; `least` and `below` for numbers, which are otherwise positive; `tasks` that it is for."""
    return field(default=default, metadata={"help": help, **rules})


@dataclass
class TrainingOptions:
    """None stands for a default that follows from the recipe, the data and the machine."""

    train_file: str = option("the training data: text, TSV, CSV, JSON Lines, CoNLL or SQuAD, gzipped or not", "")
    output_dir: str = option("the folder for the model", "")
    overwrite_output_dir: bool = option("write into a folder that is not empty", False)
    train_target_file: str | None = option("the targets, line by line with --train_file", tasks=("seq2seq",))
    validation_file: str | None = option("the validation data; without it, some training data is held out")
    validation_target_file: str | None = option("the targets of --validation_file", tasks=("seq2seq",))
    columns: list[str] | None = option("the columns to read, by name or number: source,target or text,label")

    model_name_or_path: str | None = option("start from this folder or Hub model")
    recipe: str = option("what measures best, or the published set-up", "fast", choices=("fast", "paper"))
    preset: str | None = option("the size: tiny, small, base, large, or a named one such as transformer-base")
    family: str | None = option("the family of a new classifier", choices=("bert", "gpt"), tasks=("classify",))
    config_overrides: dict[str, Any] | None = option("fields of the config, as a=1,b=2")
    max_seq_length: int | None = option("tokens in one input", least=SHORTEST_INPUT)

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

    max_steps: int | None = option("stop after this many updates")
    num_train_epochs: float | None = option("stop after this many passes over the data")
    max_minutes: float | None = option("stop after this long, set-up included")
    patience: int | None = option("wind down after this many evaluations without a gain; 0 never does", least=0)
    batch_tokens: int | None = option("the padded tokens of one update, over all processes")
    gradient_accumulation_steps: int | None = option("split each update into this many passes, to save memory")

    optimizer: str | None = option("muon uses AdamW for all but the hidden matrices", choices=("muon", "adamw"))
    learning_rate: float | None = option("the peak rate")
    lr_scheduler_type: str | None = option("the decay", choices=("linear", "cosine", "inverse_sqrt", "constant"))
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

    eval_steps: int | None = option("updates between evaluations")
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
            values = _read_file(os.fspath(values.pop("options"))) | values
        refuse_unknown("option", values, [spec.name for spec in fields(cls)])
        options = cls(**values)
        for name in ("train_file", "output_dir"):
            if not getattr(options, name):
                raise TercetError(f"--{name} is required.")
        return options

    def __post_init__(self) -> None:
        for spec in fields(self):
            if (value := getattr(self, spec.name)) is not None:
                setattr(self, spec.name, _checked(spec.name, value, option_type(spec.type), spec.metadata))

    @property
    def model_id(self) -> str:
        return self.hub_model_id or Path(self.output_dir).resolve().name

    def applies(self, name: str, task: str) -> bool:
        return task in self.__dataclass_fields__[name].metadata.get("tasks", (task,))

    def check_for(self, task: str) -> None:
        """Refuse options that would have no effect."""
        given = {spec.name: spec for spec in fields(self) if getattr(self, spec.name) != spec.default}
        for name, spec in given.items():
            if not self.applies(name, task):
                raise TercetError(f"--{name} applies to {' and '.join(spec.metadata['tasks'])}, not to {task}.")
        for name, excluded in (
            ("model_name_or_path", ("preset", "family", "tokenizer_type", "vocab_size")),
            ("tokenizer_name", ("tokenizer_type", "vocab_size")),
            ("presegmented", ("user_dictionary",)),
        ):
            if name in given and (clash := [other for other in excluded if other in given]):
                raise TercetError(f"--{clash[0]} cannot be combined with --{name}, which already settles it.")
        for name, needed in (
            ("validation_target_file", "validation_file"),
            ("frozen_layers", "model_name_or_path"),
            ("user_dictionary", "whole_word_mask"),
            ("presegmented", "whole_word_mask"),
        ):
            if getattr(self, name) and needed not in given:
                raise TercetError(f"--{name} needs --{needed}.")

    def fill(self, **defaults: Any) -> None:
        """Give these values to the options that are still open."""
        for name, value in defaults.items():
            if getattr(self, name) is None:
                setattr(self, name, value)


def option_type(annotation: Any) -> type:
    """`list` for `list[str] | None`."""
    kind = get_args(annotation)[0] if get_args(annotation) else annotation
    return getattr(kind, "__origin__", kind)


def refuse_unknown(what: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            raise TercetError(f"Unknown {what} {name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))


def _checked(name: str, value: Any, kind: type, rules: Mapping[str, Any]) -> Any:
    try:
        value = _converted(value, kind)
    except (ValueError, TypeError, KeyError, yaml.YAMLError):
        expected = {int: "a whole number", float: "a number", bool: "true or false", dict: "of the form a=1,b=2"}
        raise TercetError(f"--{name} must be {expected.get(kind, 'text')}, not {value!r}.") from None
    if "choices" in rules:
        check_choice(f"--{name}", value, rules["choices"])
    if kind in (int, float):
        least, below = rules.get("least"), rules.get("below", math.inf)
        if not (value > 0 if least is None else value >= least) or not value < below:
            bounds = ("above 0" if least is None else f"at least {least}") + f" and below {below}" * (below < math.inf)
            raise TercetError(f"--{name} must be {bounds}, not {value}.")
    return value


def _converted(value: Any, kind: type) -> Any:
    if kind is bool:
        return _TRUTH[str(value).lower()]
    if kind is list:
        return [str(item).strip() for item in (value.split(",") if isinstance(value, str) else value)]
    if kind is dict and isinstance(value, str):
        # As a YAML mapping, so that numbers, truth values and [lists] get their types.
        parsed = yaml.safe_load("{" + value.replace("=", ": ") + "}")
        if value.count("=") < len(parsed):
            raise ValueError(value)
        return {key: _with_exponent(item) for key, item in parsed.items()}
    if kind is str:
        return str(value) if isinstance(value, int) else os.fspath(value)
    return dict(value) if kind is dict else kind(str(value))


def _with_exponent(value: Any) -> Any:
    """YAML takes 1e-5 for text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _read_file(path: str) -> dict[str, Any]:
    try:
        values = yaml.safe_load(Path(path).read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise TercetError(f"Cannot read the options in {path}: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise TercetError(f"{path} must map option names to values.")
    recorded = ("task", "versions")  # in run.yaml for its reader
    return {
        str(key).replace("-", "_"): value for key, value in values.items() if key not in recorded and value is not None
    }
