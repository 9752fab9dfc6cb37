"""The flags of transformers' example scripts, such as run_clm.py, and the options that each of them stands for.

A run records only the options. A value that tercet cannot honour is refused, with what to do instead.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import TercetError, check_choice
from ..utils.logging import logger
from .fields import Rules, fields_of
from .groups import BATCH_SIZES

Values = Mapping[str, Any]  # the options and flags of a command, with the name of its `task`
Meaning = Callable[[Any, Values], dict[str, Any]]  # gives the options for one value of a flag

_GLUE_TASKS = ("cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte", "wnli")
_MODEL_TYPES: dict[str, dict[str, dict[str, Any]]] = {
    "gpt": {"gpt2": {"preset": "gpt2"}},
    "bert": {"bert": {"preset": "bert-base", "next_sentence": False}},
}
# For each task: its flags in the order of --columns, each with the column that the stock script takes without it.
_COLUMN_FLAGS: dict[str, dict[str, str | None]] = {
    "seq2seq": {"text_column": "1", "summary_column": "2"},
    "classify": {"text_column_name": None, "label_column_name": "label"},
    "tag": {"text_column_name": "tokens", "label_column_name": "ner_tags"},
    "qa": {"question_column": "question", "context_column": "context", "answer_column": "answers"},
}
_STOCK_BATCH = 8


def _flag(help: str, means: Meaning | None = None, tasks: str = "", otherwise: str = "", **rules: Any) -> Any:
    """Declare a flag for some `tasks`, or for all. A flag without a meaning here is read later in the run."""
    return field(default=None, metadata={"rules": Rules(help, otherwise, **rules), "means": means, "tasks": tasks})


def _same_as(option: str, **rules: Any) -> Any:
    return _flag(f"The same as --{option}.", lambda value, values: {option: value}, **rules)


def _always(wanted: Any, help: str, cure: str = "Leave the flag out.", tasks: str = "") -> Any:
    """Declare a flag whose value `wanted` is what every run does. Any other value is refused."""

    def check(value: Any, values: Values) -> dict[str, Any]:
        if value != wanted:
            raise TercetError(f"{help} {cure}")
        return {}

    return _flag(help, check, tasks, otherwise=str(wanted).lower())


def _precision(_: bool, values: Values) -> dict[str, Any]:
    chosen = [name for name in ("bf16", "fp16") if values.get(name)]
    if len(chosen) > 1:
        raise TercetError("Choose one of --bf16 and --fp16.")
    return {"precision": chosen[0] if chosen else "fp32"}


def _padding(pads: bool, values: Values) -> dict[str, Any]:
    if pads:
        logger.info("--pad_to_max_length: a batch is still padded only to its longest row, which teaches the same.")
    return {}


def _model_type(name: str, values: Values) -> dict[str, Any]:
    if values.get("model_name_or_path"):
        raise TercetError("It is for a new model. Leave it out, or leave out --model_name_or_path.")
    known = _MODEL_TYPES[values["task"]]
    if name not in known:
        raise TercetError(f"A new model here is a {' or '.join(known)}. Change its parts with --config_overrides.")
    return {"recipe": "paper", **known[name]}


def _task_name(name: str, values: Values) -> dict[str, Any]:
    name = name.lower()
    if values["task"] == "tag":
        is_decided = name == "ner" or values.get("label_column_name")
        return {} if is_decided else {"columns": [values.get("text_column_name", "tokens"), f"{name}_tags"]}
    check_choice("GLUE task", name, _GLUE_TASKS)
    options = {"problem_type": "regression" if name == "stsb" else "single_label_classification"}
    if "train_file" not in values and "dataset_name" not in values:
        return options | {"dataset_name": "nyu-mll/glue", "dataset_config_name": name}
    logger.info(f"--task_name {name}: your data is read, and not that of GLUE.")
    return options


def _columns(_: str, values: Values) -> dict[str, Any]:
    usual = _COLUMN_FLAGS[values["task"]]
    if "task_name" in values and values["task"] == "tag":
        usual = usual | {"label_column_name": f"{values['task_name'].lower()}_tags"}
    columns = {flag: values.get(flag, column) for flag, column in usual.items()}
    if missing := [flag for flag, column in columns.items() if column is None]:
        raise TercetError(f"Give --{missing[0]} too, or name all columns with --columns.")
    return {"columns": list(columns.values())} | ({"summarization": True} if "summary_column" in usual else {})


def _column(what: str, tasks: str) -> Any:
    return _flag(f"Column of {what}.", _columns, tasks, otherwise="found in the file")


_PREDICTING = "seq2seq classify tag qa"


@dataclass(frozen=True)
class StockFlags:
    """Flags of transformers' example scripts"""

    per_device_train_batch_size: int | None = _flag(
        "Examples in one micro-batch. Times the processes and --gradient_accumulation_steps, it is --batch_examples."
    )
    per_device_eval_batch_size: int | None = _same_as("eval_batch_examples")
    do_train: bool | None = _always(True, "A run always trains.", "Use a model with tercet evaluate or tercet predict.")
    do_eval: bool | None = _always(True, "A run always scores its model.", "--max_eval_samples shortens that.")
    do_predict: bool | None = _flag(
        "After training, predict for --test_file, or for the test split of --dataset_name. Only in the command.",
        tasks=_PREDICTING,
        otherwise="false",
    )
    test_file: Any = _flag("Data for --do_predict.", tasks=_PREDICTING, is_data=True)  # noqa: RUF009
    bf16: bool | None = _flag("The same as --precision bf16. With false, it is fp32.", _precision)
    fp16: bool | None = _flag("The same as --precision fp16. With false, it is fp32.", _precision)
    use_cpu: bool | None = _flag("The same as --device cpu.", lambda on, _: {"device": "cpu"} if on else {})
    block_size: int | None = _same_as("max_seq_length")
    max_length: int | None = _same_as("max_seq_length")
    max_source_length: int | None = _same_as("max_seq_length", tasks="seq2seq")
    pad_to_max_length: bool | None = _flag("Changes no result. A batch is padded to its longest row.", _padding)
    dataset_config: str | None = _same_as("dataset_config_name")
    model_revision: str | None = _same_as("revision")
    model_type: str | None = _flag(
        "Train a new gpt2 or bert, with the published architecture and size.", _model_type, " ".join(_MODEL_TYPES)
    )
    task_name: str | None = _flag(
        "A task of GLUE, whose data is read unless you name other data. For tag: the tags are in the column NAME_tags.",
        _task_name,
        "classify tag",
    )
    text_column: str | None = _column("the texts to summarize", "seq2seq")
    summary_column: str | None = _column("the summaries", "seq2seq")
    text_column_name: str | None = _column("the texts or tokens", "classify tag")
    label_column_name: str | None = _column("the labels or tags", "classify tag")
    question_column: str | None = _column("the questions", "qa")
    context_column: str | None = _column("the contexts", "qa")
    answer_column: str | None = _column("the answers", "qa")
    predict_with_generate: bool | None = _always(
        True, "The final scores always come from generated text.", "--max_eval_samples shortens that.", "seq2seq"
    )
    version_2_with_negative: bool | None = _always(
        True, "A model may give no answer if some training questions have none.", "Remove those questions.", "qa"
    )
    optim: str | None = _flag(
        "The same as --optimizer adamw.",
        lambda *_: {"optimizer": "adamw"},
        choices=("adamw_torch", "adamw_torch_fused"),
    )
    max_train_steps: int | None = _same_as("max_steps")
    num_warmup_steps: int | None = _same_as("warmup_steps", at_least=0)
    checkpointing_steps: int | None = _same_as("save_steps")
    eval_strategy: str | None = _always("steps", "Evaluations are spaced in steps.", "Set them with --eval_steps.")
    save_strategy: str | None = _always("steps", "Checkpoints are spaced in steps or minutes.", "Use --save_steps.")
    load_best_model_at_end: bool | None = _always(True, "The result is the best model.", "checkpoints/ has the last.")
    low_cpu_mem_usage: bool | None = _always(True, "A model is always built empty, and then filled.")


STOCK_FLAGS = fields_of(StockFlags)
# Stock flags that tercet lacks, by what to do instead.
_INSTEAD = {
    "cache_dir overwrite_cache": "Set TERCET_CACHE and HF_HOME. The cache follows the data's content.",
    "preprocessing_num_workers dataloader_num_workers": "Leave it out: the tokenizer uses every core.",
    "config_name": "Shape a new model with --preset and --config_overrides.",
    "trust_remote_code": "Leave it out: a model's own code is never run.",
    "token hub_token": "Set HF_TOKEN, or run: hf auth login",
    "validation_split_percentage": "Give --validation_file, or let the run hold out examples.",
    "max_predict_samples": "Give a smaller --test_file.",
    "max_answer_length n_best_size": "Pass max_answer_len or top_k to the pipeline.",
    "val_max_target_length generation_max_length": "Use --max_target_length.",
    "generation_num_beams": "Use --num_beams.",
    "with_tracking run_name logging_dir": "Use --report_to. A run is named after --output_dir, which holds its logs.",
    "metric_name metric_for_best_model": "Leave it out: the task's own metrics are reported, and choose the model.",
    "text_column_names text_column_delimiter": "Name one or two texts and the label with --columns.",
    "ignore_mismatched_sizes": "Leave it out: a head for other labels is replaced.",
    "deepspeed": "Shard with --fsdp.",
}
ADVICE = {flag: advice for flags, advice in _INSTEAD.items() for flag in flags.split()}


def flags_of(task: str) -> list[str]:
    """Return the stock flags that apply to a task."""
    return [name for name, flag in STOCK_FLAGS.items() if task in (flag.metadata["tasks"] or task).split()]


def is_stock_command(values: Values) -> bool:
    """Return whether a command was written for one of transformers' scripts, and so expects what those assume."""
    return bool(values.keys() & {"do_train", "per_device_train_batch_size", "model_type"})


def with_stock_meanings(task: str, values: Values, replaceable: Collection[str] = ()) -> dict[str, Any]:
    """Add the options that the stock flags stand for. They may contradict only the options in `replaceable`."""
    result = dict(values)
    for name in (name for name in STOCK_FLAGS if name in values):
        if name not in flags_of(task):
            owners = STOCK_FLAGS[name].metadata["tasks"].split()
            raise TercetError(f"--{name} applies to {' and '.join(owners)}, not to {task}.")
        means = STOCK_FLAGS[name].metadata["means"]
        try:
            options = means(values[name], {**values, "task": task}) if means else {}
        except TercetError as error:
            raise TercetError(f"--{name} {str(values[name]).lower()}: {error}") from None
        for option, value in options.items():
            if result.get(option, value) != value and option not in replaceable:
                raise TercetError(f"--{name} sets --{option} to {value}, but that is already {result[option]}.")
        result |= options
    _check_phases(result)
    if is_stock_command(result):
        if "max_steps" in result and result.pop("num_train_epochs", None):
            logger.info("As in transformers' scripts, --max_steps overrides --num_train_epochs.")
        if "gradient_accumulation_steps" in result and result.keys().isdisjoint(BATCH_SIZES):
            result["per_device_train_batch_size"] = _STOCK_BATCH
    return result


def _check_phases(values: Values) -> None:
    for flag, command in (("do_eval", "evaluate"), ("do_predict", "predict")):
        if values.get(flag) and "do_train" not in values:  # the stock scripts would not train
            raise TercetError(f"Add --do_train. For --{flag} without training, use: tercet {command} MODEL")
    if "test_file" in values and not values.get("do_predict"):
        raise TercetError("--test_file needs --do_predict.")
    if values.get("do_predict") and not values.keys() & {"test_file", "dataset_name"}:
        raise TercetError("--do_predict needs --test_file, or --dataset_name with a test split.")


def stock_batch(values: Values, replicas: int) -> dict[str, Any]:
    """Return the options for --per_device_train_batch_size. They keep the total batch on any number of processes."""
    if not (size := values.get("per_device_train_batch_size")):
        return {}
    steps = values.get("gradient_accumulation_steps", 1)
    total = size * replicas * steps
    logger.info(f"--batch_examples {total}: {size} per device × {replicas} device(s) × {steps} accumulation step(s).")
    return {"batch_examples": total, "gradient_accumulation_steps": steps}


def stock_defaults(values: Values, open_to_task: Collection[str]) -> dict[str, Any]:
    """Return what the flags of a stock command take for granted: a rate is AdamW's, and BERT's lines are joined."""
    if not is_stock_command(values):
        return {}
    assumed: dict[str, Any] = {}
    if not values.get("next_sentence"):
        assumed["line_by_line"] = False
    if "learning_rate" in values:
        assumed["optimizer"] = "adamw"
    if values.get("lr_scheduler_type") == "constant" and "warmup_ratio" not in values:
        assumed["warmup_steps"] = 0
    if values.get("lr_scheduler_type") == "cosine":
        logger.warning("--lr_scheduler_type cosine ends at a tenth of the peak here. To end at zero, choose linear.")
    assumed = {name: value for name, value in assumed.items() if name in open_to_task and name not in values}
    if assumed:
        flags = " ".join(f"--{name} {str(value).lower()}" for name, value in assumed.items())
        logger.info(f"{flags}: as in transformers' scripts.")
    return assumed
