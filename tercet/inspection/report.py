"""Implements `tercet.inspect`, which measures a model on some texts."""

import copy
import html
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..architectures.loading import load
from ..architectures.model_command import model_command
from ..architectures.stored_model import StoredModel
from ..configuration.heads import FORECAST, head_of
from ..configuration.task_facts import TranslationFacts
from ..errors import TercetError
from ..hub.download import read_log
from ..modeling.backbone.pretrained import TercetPreTrainedModel
from ..modeling.backbone.weight_init import build_on_meta, initialize_weights
from ..storage.files import replacing_file, replacing_output
from ..storage.own_files import holds_model
from ..utils.logging import logger
from . import heads, model_inputs
from .contexts import two_contexts
from .rendering import render
from .trace import REPLAY, Trace


@dataclass(repr=False)
class Report:
    """Holds what `tercet.inspect` has measured. A notebook shows a report as a page.

    Each dictionary has one entry for each kind of attention: `self`, or for a translator `encoder`, `decoder`, `cross`.

    Attributes:
        tokens: The tokens of the first text.
        output_tokens: The tokens that a translator generated for the first text.
        attention: The attention weights on the first text, (layers, heads, queries, keys).
        attention_before: The same weights before training.
        scores: The scores of the heads over all texts, by name, each (layers, heads).
        scores_before: The same scores before training.
        vectors: The chosen token's vectors in two contexts, (2, layers + 1, width).
        cosines: The cosine between the two vectors, (layers + 1,).
        positions: The position encoding, (tokens, width).
    """

    tokens: list[str]
    output_tokens: list[str]
    attention: dict[str, np.ndarray]
    attention_before: dict[str, np.ndarray]
    scores: dict[str, dict[str, np.ndarray]]
    scores_before: dict[str, dict[str, np.ndarray]]
    vectors: np.ndarray | None
    cosines: np.ndarray | None
    positions: np.ndarray | None
    _details: dict[str, Any]

    def html(self) -> str:
        """Return the report as one HTML page that needs no other file and no network."""
        return render(vars(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the HTML page to `path`, and create its folder if needed."""
        page = self.html().encode()
        replacing = replacing_file if _is_page_of_a_model_folder(Path(path)) else replacing_output
        with replacing(path) as new:
            new.write_bytes(page + _seal(page))

    def _repr_html_(self) -> str:
        frame = 'title="tercet report" sandbox="allow-scripts" style="width:100%;height:760px;border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html())}"></iframe>'


def _seal(page: bytes) -> bytes:
    """Return the last line of a saved page, which shows whether anyone has edited the page."""
    return b"<!-- tercet inspect %08x -->\n" % zlib.crc32(page)


def _is_page_of_a_model_folder(path: Path) -> bool:
    """Return whether `path` is an unedited page that was saved beside a model. Such a page needs no backup."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK) and holds_model(path.parent)):
        return False
    saved = path.read_bytes()
    return saved.endswith(_seal(saved[: -len(_seal(b""))]))


@model_command
def inspect(
    model: str | os.PathLike[str] | PreTrainedModel,
    text: str | Sequence[str],
    token: str | None = None,
    tokenizer: PreTrainedTokenizerBase | None = None,
    *,
    device: str | None = None,
    revision: str | None = None,
) -> Report:
    """Measure a model's attention and vectors on some texts.

    Args:
        model: A folder, a Hub name or a loaded tercet model.
        text: One text or several, each of at most 128 tokens. The first is drawn, and the heads are scored on all.
        token: The token to compare in two contexts. Default: the longest one that occurs twice.
        tokenizer: The model's tokenizer. Needed only with a loaded model.
        device: The device to load the model on. Default: the best one that is present.
        revision: The branch, tag or commit of a model on the Hub.

    Returns:
        A `Report`.

    Example:
        >>> report = tercet.inspect("wiki-bert", ["我爱吃苹果。", "苹果发布了新手机。"], token="苹果")
        >>> report.save("report.html")
    """
    texts = [text] if isinstance(text, str) else list(text)
    folder = None
    if not texts:
        raise TercetError("There is no text to inspect.")
    if wrong := [one for one in texts if not isinstance(one, str)]:
        raise TercetError(f"Only a text can be inspected, not {wrong[0]!r:.40}.")
    if isinstance(model, str | os.PathLike):
        folder = Path(model)
        model, saved_tokenizer = load(os.fspath(model))
        tokenizer = tokenizer or saved_tokenizer
    if not isinstance(model, TercetPreTrainedModel):
        raise TercetError(f"A {type(model).__name__} is not a tercet model. Pass its name or folder instead.")
    if head_of(type(model)) is FORECAST:
        raise TercetError("Only a model that reads text can be inspected. For a forecast, use `tercet predict`.")
    if model.config.ngram_shape and not model.config.num_hidden_layers:
        raise TercetError("This classifier is an n-gram part alone, and has no attention. Try `predict --explain`.")
    if tokenizer is None:
        raise TercetError("With a model object, pass its tokenizer too.")
    prefix = TranslationFacts.read(model.config).source_prefix or ""
    with torch.no_grad(), _without_ngrams(model):
        return _measure(model.eval(), tokenizer, [prefix + text for text in texts], token, folder)


@contextmanager
def _without_ngrams(model: PreTrainedModel) -> Iterator[None]:
    """Take a classifier's n-gram part out for a while. Its answers would hide what the attention heads do."""
    with ExitStack() as restoring:
        for owner, name in ((model, "ngrams"), (model.config, "ngram_shape")) if model.config.ngram_shape else ():
            restoring.callback(setattr, owner, name, getattr(owner, name, None))
            setattr(owner, name, None)
        yield


def before_training(model: PreTrainedModel, folder: Path | None) -> tuple[PreTrainedModel, str]:
    """Return the model that the folder's run started from, and its kind: "untrained", "pretrained" or "random".

    If the folder does not say how the run started, the model has random weights.
    """
    run: dict[str, Any] = {}
    with suppress(OSError, ValueError, TypeError, yaml.YAMLError):
        run = dict(yaml.safe_load((folder / "run.yaml").read_bytes())) if folder else {}
    if start := run.get("model_name_or_path"):
        try:
            if folder and Path(start).resolve() == folder.resolve():
                raise TercetError("The run has overwritten that model.")
            pretrained = StoredModel.open(start).build(type(model), model.config, new_head=True)
            return pretrained.to(model.device), "pretrained"
        except TercetError as error:
            logger.warning(f"Cannot load the model that the run started from, so random weights are shown. {error}")
    untrained = build_on_meta(type(model), copy.deepcopy(model.config))
    initialize_weights(untrained, run.get("seed", 0))
    return untrained.eval().to(model.device), "untrained" if run and not start else "random"


def _name_of(source: str | Path) -> str:
    """Return the last part of a folder's path or of a Hub name, without the name's commit."""
    if os.path.isdir(source):
        return Path(source).resolve().name
    return Path(os.fspath(source).partition("@")[0]).name


def _measure(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, texts: list[str], token: str | None, folder: Path | None
) -> Report:
    config = model.config
    traces = [Trace.of(model, tokenizer, text) for text in texts]
    contexts = two_contexts(model, tokenizer, traces, token)
    first = traces[0]
    several = len(set(texts)) > 1

    def attention_of(version: PreTrainedModel) -> tuple[dict[str, np.ndarray], dict[str, dict[str, np.ndarray]]]:
        by_text = [trace.attention(version) for trace in traces]
        scores = {}
        for kind in by_text[0]:
            is_separator = [heads.find_separators(tokenizer, trace, kind) for trace in traces]
            causal = kind == "decoder" or config.family == "gpt"
            scores[kind] = heads.head_scores(
                [weights[kind] for weights in by_text], is_separator, causal, flagged=several
            )
        return by_text[0], scores

    earlier, earlier_kind = before_training(model, folder)
    attention, scores = attention_of(model)
    attention_before, scores_before = attention_of(earlier)
    loss = heads.choose_loss(model, tokenizer, traces)
    for kind in scores:
        scores[kind]["removal"] = heads.removal_costs(model, kind, loss)
    start_ids = first.inputs.get("decoder_input_ids", torch.zeros(1, 0))[0, :1].tolist()
    decoder_start = list(map(tokenizer.decode, start_ids))
    details = {
        "name": _name_of(folder or model.name_or_path) or type(model).__name__,
        "head": head_of(type(model)).suffix,
        "parameters": model.num_parameters(),
        "texts": texts,
        "several": several,
        "output": first.output,
        "decoder_tokens": [*decoder_start, *first.output_tokens[:-1]],
        "special_tokens": model_inputs.special_tokens(tokenizer, decoder_start),
        "before": earlier_kind,
        "loss": {"name": loss.name, "value": loss.measure()},
        "log": read_log(folder / "log.jsonl") if folder else [],
        "replay": read_log(folder / REPLAY) if folder else [],
        "token": contexts and contexts.token,
        "contexts": contexts and [(trace.tokens, span.start, span.stop) for trace, span in contexts.occurrences],
        "position_encoding": config.position_encoding,
        "masking": model_inputs.masking(tokenizer, first) if config.family == "bert" else None,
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
        positions=model_inputs.position_encoding(model, len(first.tokens)),
        _details=details,
    )
