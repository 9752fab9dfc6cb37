"""Scores a saved model on a file, as its training run scored it on the validation split."""

from typing import Any

import torch

from ..architectures.loading import load
from ..data.batching.ragged import token_lengths
from ..errors import TercetError
from .corpus.inputs import names_of
from .options import TrainingOptions
from .tasks import TASKS, task_class


@torch.no_grad()
def score_model(name: str, path: Any, target_path: Any = None, **settings: Any) -> dict[str, Any]:
    model, tokenizer = load(name)
    family = model.config.family
    tasks = {task: task_class(task) for task in TASKS if task_class(task).scores(model)}
    if not tasks:
        raise TercetError(f"{name} is a {type(model).__name__}, which no task scores.")
    task_name, kind = tasks.popitem()
    options = TrainingOptions(validation_file=path, validation_target_file=target_path, **settings)
    options.check_for(task_name)
    options.fill(max_seq_length=model.config.input_length)
    if family == "seq2seq":  # trained_length is the longest source seen, but longer ones are scored too
        options.max_seq_length = model.config.max_position_embeddings
    task = kind.for_data(options)
    task.config = model.config
    task.use_tokenizer(tokenizer)
    records = task.validation_records()
    table = task.validation_table(records)
    task.total_tally().report()
    if not len(token_lengths(table)):
        where = names_of(task.inputs.validation)
        raise TercetError(f"No example of {where} fits into the model's {options.max_seq_length} positions.")
    metrics = task.validate(model, records, table)
    return {
        "examples": len(records),
        **metrics,
        **task.final_metrics(model, records, table, metrics),
        **task.total_tally().to_dict(),
    }
