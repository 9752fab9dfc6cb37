"""Gets a classifier's logits from an engine, and turns them into results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...configuration.heads import MULTI_LABEL, REGRESSION, problem_type_of
from ...data.batching.ragged import Ragged, TokenTable
from ..prediction import LOGITS, Engine, Result, softmax
from .encoding import Features, encode_for_classifier

WITH_VECTORS = f"{__package__}.readouts:logits_and_vectors"
NGRAM_LOGITS = f"{__package__}.readouts:ngram_logits"


def logits_of_texts(engine: Engine, inputs: Sequence[Sequence[str]], long_texts: str) -> np.ndarray:
    """Return the logits (inputs, labels)."""
    features, _ = encode_for_classifier(engine.tokenizer, engine.config, inputs, long_texts)
    return run_windows(engine, features, LOGITS, batch_size=16)[0]


def run_windows(engine: Engine, features: Sequence[list[Features]], readout: str, batch_size: int) -> list[np.ndarray]:
    """Return each output of the readout as (inputs, width), averaged over the windows of each input."""
    windows = [window for own in features for window in own]
    table: TokenTable = {name: Ragged.from_rows(window[name] for window in windows) for name in windows[0]}
    if readout == NGRAM_LOGITS or (engine.config.ngram_shape and not engine.config.num_hidden_layers):
        batches = engine.run(NGRAM_LOGITS, {"input_ids": table["input_ids"]}, is_cheap=True)
    else:
        batches = engine.run(readout, table, batch_size)
    rows, outputs = zip(*batches, strict=True)
    order = np.concatenate(rows).argsort()
    counts = np.array(list(map(len, features)))
    sums = (np.add.reduceat(np.concatenate(own)[order], counts.cumsum() - counts) for own in zip(*outputs, strict=True))
    return [own / counts[:, None].astype(np.float32) for own in sums]


def probabilities_of(logits: np.ndarray, problem_type: str) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits)) if problem_type == MULTI_LABEL else softmax(logits)


def results_of(logits: np.ndarray, config: Any) -> list[Result]:
    """Return the result for each row of the logits. Its first field is the prediction itself."""
    problem_type = problem_type_of(config)
    if problem_type == REGRESSION:
        return [{"score": score} for score in logits.squeeze(1).tolist()]
    names = [config.id2label[index] for index in range(logits.shape[1])]
    rows = [dict(zip(names, row, strict=True)) for row in probabilities_of(logits, problem_type).tolist()]
    if problem_type == MULTI_LABEL:
        return [{"labels": [name for name in scores if scores[name] > 0.5], "scores": scores} for scores in rows]
    best = (max(scores, key=scores.__getitem__) for scores in rows)
    return [{"label": name, "score": scores[name], "scores": scores} for name, scores in zip(best, rows, strict=True)]
