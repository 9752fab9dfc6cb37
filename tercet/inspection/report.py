"""`tercet.inspect`: the measurements of a model on some texts."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..architectures.loading import load
from ..errors import TercetError
from ..hub.download import read_log
from ..modeling.backbone.pretrained import TercetPreTrainedModel
from . import heads
from . import model_inputs as sight
from .contexts import two_contexts
from .history import REPLAY, before_training
from .rendering import render
from .trace import Trace


@dataclass(repr=False)
class Report:
    """The dictionaries go by kind of attention: `self`, or for a translator `encoder`, `decoder` and `cross`."""

    tokens: list[str]  # of the first text
    output_tokens: list[str]  # that a translator wrote for it
    attention: dict[str, np.ndarray]  # (layers, heads, queries, keys)
    attention_before: dict[str, np.ndarray]
    scores: dict[str, dict[str, np.ndarray]]  # each (layers, heads), over all texts
    scores_before: dict[str, dict[str, np.ndarray]]
    vectors: np.ndarray | None  # of the token in its two contexts, (2, layers + 1, width)
    cosines: np.ndarray | None  # between those, (layers + 1,)
    positions: np.ndarray | None  # (tokens, width)
    _details: dict[str, Any]

    def html(self) -> str:
        """One page that needs no other file and no network."""
        return render(vars(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(self.html(), "utf-8")
        except OSError as error:
            raise TercetError(f"Cannot write {path}: {error.strerror}.") from error

    def _repr_html_(self) -> str:
        frame = 'title="tercet report" sandbox="allow-scripts" style="width:100%;height:760px;border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html())}"></iframe>'


def inspect(
    model: str | os.PathLike[str] | PreTrainedModel,
    text: str | Sequence[str],
    token: str | None = None,
    tokenizer: PreTrainedTokenizerBase | None = None,
) -> Report:
    """The first text is drawn, and the heads are scored on all. `token` is followed through two of its contexts."""
    texts, folder = [text] if isinstance(text, str) else list(text), None
    if not texts:
        raise TercetError("There is no text to inspect.")
    if isinstance(model, str | os.PathLike):
        folder, (model, own) = Path(model), load(os.fspath(model))
        tokenizer = tokenizer or own
    if not isinstance(model, TercetPreTrainedModel):
        raise TercetError(f"A {type(model).__name__} is no model of tercet's. Pass its name or folder instead.")
    if model.config.family == "forecast":
        raise TercetError("A report is of a model that reads text. `tercet predict` shows a forecast's parts.")
    if tokenizer is None:
        raise TercetError("With a model object, pass its tokenizer too.")
    was_training = model.training
    try:
        with torch.no_grad():
            return _measure(model.eval(), tokenizer, texts, token, folder)
    finally:
        model.train(was_training)


def _measure(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, texts: list[str], token: str | None, folder: Path | None
) -> Report:
    config, readings = model.config, [Trace.of(model, tokenizer, text) for text in texts]
    contexts, first = two_contexts(model, tokenizer, readings, token), readings[0]
    several = len(set(texts)) > 1

    def attention_of(one: PreTrainedModel) -> tuple[dict[str, np.ndarray], dict[str, dict[str, np.ndarray]]]:
        every, scores = [reading.attention(one) for reading in readings], {}
        for kind in every[0]:
            marks = [heads.separators(tokenizer, reading, kind) for reading in readings]
            causal = kind == "decoder" or config.family == "gpt"
            scores[kind] = heads.head_scores([weights[kind] for weights in every], marks, causal, flagged=several)
        return every[0], scores

    earlier, earlier_name = before_training(model, folder)
    (attention, scores), (attention_before, scores_before) = attention_of(model), attention_of(earlier)
    loss = heads.loss_on(model, tokenizer, readings)
    for kind in scores:
        scores[kind]["removal"] = heads.removal_costs(model, kind, loss)
    read_by_decoder = first.inputs.get("decoder_input_ids", torch.zeros(1, 0))[0, :1].tolist()
    details = {
        "name": folder.resolve().name if folder else type(model).__name__,
        "kind": type(model).__name__,
        "parameters": model.num_parameters(),
        "texts": texts,
        "several": several,
        "output": first.output,
        "decoder_tokens": [*map(tokenizer.decode, read_by_decoder), *first.output_tokens[:-1]],
        "before": earlier_name,
        "loss": {"meaning": loss.meaning, "value": loss.measure()},
        "log": read_log(folder / "log.jsonl") if folder else [],
        "replay": read_log(folder / REPLAY) if folder else [],
        "token": contexts and contexts.token,
        "contexts": contexts and [(one.tokens, span.start, span.stop) for one, span in contexts.occurrences],
        "position_encoding": config.position_encoding,
        "masking": sight.masking(tokenizer, first) if config.family == "bert" else None,
    }
    return Report(
        tokens=first.tokens,
        output_tokens=list(first.output_tokens),
        attention=attention,
        attention_before=attention_before,
        scores=scores,
        scores_before=scores_before,
        vectors=contexts.vectors if contexts else None,
        cosines=contexts.cosines if contexts else None,
        positions=sight.position_encoding(model, len(first.tokens)),
        _details=details,
    )
